"""Each operation's example with one argument spoilt, on both databases. `ODD=99` tries them all.

Calls made up from the schema alone are mostly refused at the door. These get further.
"""

import json
import os
import random
from contextlib import suppress

from tapeline.operations.registry import operations
from tests.support.examples import Examples, over_rest
from tests.support.server import Server

TRIES = int(os.environ.get("ODD", 1))
ODD = [
    *("a\0b", 'é🚀\' OR "1"; --%_\\', "".join(map(chr, range(0x4E00, 0x5E00, 3))), " ", "-1"),
    *(2**31, 2**63, 10**30, -1, 0, 1e308, 1e-320, str(2**31), "9" * 18, "9" * 30),
    *("0001-01-01", "9999-12-31T23:59:59Z", "99999999y", ["a\0b"], [None], {"a\0b": 2**63}, {}),
]
# They wait, or name a place to send to.
LEFT_ALONE = ("wait", "url", "deliver_to", "files")


def test_no_value_is_the_servers_fault(database_url, clock, tmp_path):
    chance, failed = random.Random(11), []
    chosen = [o for o in operations().values() if not o.field_route and o.name != "test_target"]
    with Server(clock, home=tmp_path, demo=True, database_url=database_url) as server:
        for number, operation in enumerate(chosen):
            is_owners = operation.path.startswith("/v1/accounts")
            user = server if is_owners else server.user(f"trader{number}")
            example = None
            with suppress(AssertionError):  # An earlier call took its name.
                example = Examples(user).arguments(operation)
            for name in sorted(operation.arguments.model_fields.keys() - LEFT_ALONE):
                for value in (
                    chance.sample(ODD, min(TRIES, len(ODD))) if example is not None else ()
                ):
                    outcome = over_rest(user, operation, example | {name: value})
                    if outcome.status >= 500 and '"offline"' not in outcome.text:
                        failed.append((operation.name, name, json.dumps(value)[:30], outcome.text))
            user.disconnect()
    assert failed == []
