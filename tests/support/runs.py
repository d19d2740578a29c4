"""Imported bars, and runs read to their last row."""

import io

import numpy as np

FREE = {"fee_bps": 0, "slippage_bps": 0}


def imported(user, name, bars, **options):
    """The symbol under which the server now holds these bars."""
    names = ("open", "high", "low", "close", "volume")
    text = io.BytesIO()
    table = np.column_stack([bars.time, *(bars[each] for each in names)])
    np.savetxt(text, table, "%.15g", ",", header=",".join(["time", *names]), comments="")
    reply = user.http.post("/v1/files", params={"symbol": name} | options, content=text.getvalue())
    assert reply.status_code == 200, reply.text
    return f"FILE:{name}"


def finished(user, **arguments):
    """A run that has succeeded, however long it takes."""
    run = user.call("run_script", **arguments)
    while run["status"] in ("queued", "running"):
        run = user.call("get_run", run=run["id"], wait=20)
    assert run["status"] == "succeeded", run
    return run


def every_row(user, key, **arguments):
    """The `events` or `trades` of all the pages of get_events."""
    rows, cursor = [], "0"
    while cursor:
        page = user.call("get_events", **{"limit": 1000} | arguments, cursor=cursor)
        rows += page[key]
        cursor = page["next_cursor"]
    return rows
