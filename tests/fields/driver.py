"""Takes one field through MCP, its own REST route and the snapshot, and compares the rows."""

import math

from tapeline.fields.field import catalogue

WINDOW = ("since_ms", "until_ms")


def assert_matches(got, expected, path="answer"):
    """Numbers agree to nine digits. An object may have more keys than were expected."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert key in got, f"{path} lacks {key}: {got}"
            assert_matches(got[key], value, f"{path}.{key}")
    elif isinstance(expected, list):
        assert len(got) == len(expected), f"{path} has {len(got)} rows, not {len(expected)}"
        for index, (one, other) in enumerate(zip(got, expected, strict=True)):
            assert_matches(one, other, f"{path}[{index}]")
    elif isinstance(expected, float) and got is not None:
        close = math.isclose(got, expected, rel_tol=1e-9, abs_tol=1e-10)
        assert close, f"{path} is {got}, not {expected}"
    else:
        assert got == expected, f"{path} is {got!r}, not {expected!r}"


def check_field(server, name, count, expected, **arguments):
    """`count` is True or a number, and `expected` is the rows, newest first, or the one point."""
    is_history = any(bound in arguments for bound in WINDOW)
    answer = server.call("get_market_data", **{name: count}, **arguments)
    assert answer["mode"] == ("history" if is_history else "latest")
    assert answer["data"], answer
    ((key, data),) = answer["data"].items()
    assert key.partition("@")[0] == name
    assert_matches(data, expected, key)
    for row in data if isinstance(data, list) else [data]:
        assert row.keys() <= set(catalogue()[name].columns), "a column is not declared"

    snapshot = server.http.get("/v1/snapshot", params={name: count} | arguments).json()
    assert snapshot["data"] == answer["data"]

    market = arguments.pop("market", None)
    path = catalogue()[name].route + f"/{market}" * bool(market) + "/history" * is_history
    reply = server.http.get(path, params=arguments | ({} if count is True else {"limit": count}))
    assert reply.status_code == 200, reply.text
    assert (reply.json()["data_type"], reply.json()["data"]) == (name, data)
    return answer
