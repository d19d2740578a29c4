"""Refusals are tested on the guard alone, with names looked up in a table: nothing connects."""

from contextlib import aclosing

import pytest

from tapeline.core.errors import TapelineError
from tapeline.net.guard import AddressGuard
from tapeline.net.guarded import GuardedClient, parse_url
from tests.support.receiver import Receiver

NAMES = {
    "public.test": ["93.184.215.14", "2606:2800:21f:cb07::1"],
    "inside.test": ["10.1.2.3"],
    "mixed.test": ["93.184.215.14", "127.0.0.1"],
}


async def look_up(host):
    return NAMES.get(host.lower().rstrip("."), [])


async def verdict(host, *allow, offline=False):
    try:
        found = await AddressGuard(allow, offline=offline, resolver=look_up).addresses(host)
    except TapelineError as error:
        return error.code
    return list(map(str, found))


INSIDE = """127.0.0.1 127.1 2130706433 0x7f000001 0177.0.0.1 0.0.0.0 0 localhost LOCALHOST.
a.localhost 10.0.0.1 172.16.0.1 192.168.1.1 169.254.169.254 100.64.0.1 192.0.0.192 198.18.0.1
224.0.0.1 255.255.255.255 168.63.129.16 :: ::1 ::ffff:127.0.0.1 ::ffff:a00:1 ::127.0.0.1
64:ff9b::a00:1 64:ff9b:1::1 2002:7f00:1:: 2001::1 fe80::1 fe80::1%eth0 fec0::1 fd00:ec2::254
ff02::1 inside.test mixed.test"""


@pytest.mark.parametrize("host", INSIDE.split())
async def test_an_address_inside_is_refused_however_it_is_spelt(host):
    assert await verdict(host) == "forbidden"


async def test_public_addresses_pass():
    assert await verdict("public.test") == NAMES["public.test"]
    assert await verdict("::ffff:93.184.215.14") == ["93.184.215.14"]
    assert await verdict("64:ff9b::5db8:d70e") == ["64:ff9b::5db8:d70e"]
    assert await verdict("unknown.test") == "service_unavailable"


async def test_the_operator_allows_names_addresses_and_networks_and_nothing_beside_them():
    for entry in ("Inside.test.", "10.1.2.3", "10.0.0.0/8"):
        assert await verdict("inside.test", entry) == ["10.1.2.3"]
        assert await verdict("192.168.0.1", entry) == "forbidden"
    assert await verdict("10.1.2.3", "inside.test") == "forbidden"
    with pytest.raises(TapelineError, match="with no port"):
        AddressGuard(["nas.lan:8080"])


async def test_offline_reaches_only_what_is_listed():
    assert await verdict("public.test", offline=True) == "offline"
    assert await verdict("public.test", "10.0.0.0/8", offline=True) == "offline"
    assert await verdict("public.test", "public.test", offline=True) == NAMES["public.test"]


@pytest.mark.parametrize(
    "url", ["file:///a", "ftp://a/", "http://", "http://a:99999", "http://[::g]", ""]
)
def test_only_web_urls_are_taken(url):
    with pytest.raises(TapelineError, match="not an http"):
        parse_url(url)


async def test_the_client_connects_where_it_checked_and_follows_no_redirect():
    lookups = []

    async def to_the_receiver(host):
        lookups.append(host)
        return ["127.0.0.1"]

    client = GuardedClient(AddressGuard(["127.0.0.1"], resolver=to_the_receiver))
    with Receiver() as receiver:
        moved = {"location": f"{receiver.url}/next", "set-cookie": "a=b"}
        receiver.answer = lambda _: (302, moved, b"x" * 1000)
        async with aclosing(client):
            for _ in range(2):
                url = f"http://hook.test:{receiver.port}/in"
                reply = await client.send("POST", url, json=[1], max_bytes=10)
    assert (reply.status, reply.content, lookups) == (302, b"x" * 10, ["hook.test"] * 2)
    assert [each.path for each in receiver.requests] == ["/in", "/in"]
    assert receiver.requests[1].headers["host"] == f"hook.test:{receiver.port}"
    assert "cookie" not in receiver.requests[1].headers
