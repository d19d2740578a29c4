"""Which addresses a caller's URL may reach: public ones, and those that the operator lists."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

from tapeline.core.errors import TapelineError, quoted

Address = IPv4Address | IPv6Address
Resolver = Callable[[str], Awaitable[Sequence[str]]]

_NAT64 = IPv6Network("64:ff9b::/96")
_GLOBAL_UNICAST = IPv6Network("2000::/3")
# Called global by some Python versions: protocol assignments, 6to4 relays, and Azure's host agent.
_INSIDE = tuple(map(IPv4Network, ("192.0.0.0/24", "192.88.99.0/24", "168.63.129.16/32")))


def is_public(address: Address) -> bool:
    if isinstance(address, IPv4Address):
        inside = address.is_multicast or any(address in network for network in _INSIDE)
        return address.is_global and not inside
    if address in _NAT64:
        return is_public(IPv4Address(address.packed[-4:]))
    tunnelled = address.sixtofour or address.teredo
    return address in _GLOBAL_UNICAST and address.is_global and not tunnelled


async def system_resolver(host: str) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return [str(entry[4][0]) for entry in found]


class AddressGuard:
    """`allow` holds names, addresses and networks. When `offline`, nothing else is reached."""

    def __init__(
        self,
        allow: Iterable[str] = (),
        *,
        offline: bool = False,
        resolver: Resolver = system_resolver,
    ) -> None:
        self._offline, self._resolver = offline, resolver
        self._names: set[str] = set()
        self._networks: list[IPv4Network | IPv6Network] = []
        for entry in allow:
            try:
                self._networks.append(ip_network(entry.strip("[]"), strict=False))
            except ValueError:
                if ":" in entry or "/" in entry:
                    raise TapelineError(
                        "invalid_request",
                        f"TAPELINE_DELIVERY_ALLOW: {quoted(entry)} is not a host or a network. "
                        "Write it like nas.lan, 192.168.1.5 or 10.0.0.0/8, with no port.",
                    ) from None
                self._names.add(_plain(entry))

    async def addresses(self, host: str) -> list[Address]:
        """Where to connect. One refused address refuses the name, whatever its others are."""
        name = _plain(host)
        found = _without_lookup(name)
        if not found:
            if self._offline and name not in self._names and not self._networks:
                raise _offline(name)
            found = await self._look_up(host)
        unlisted = [] if name in self._names else [a for a in found if not self._is_listed(a)]
        if not all(map(is_public, unlisted)):
            raise TapelineError(
                "forbidden",
                f"{quoted(name)} is a private, loopback or link-local address. The server's "
                "operator can allow it in TAPELINE_DELIVERY_ALLOW.",
            )
        if unlisted and self._offline:
            raise _offline(name)
        return found

    def _is_listed(self, address: Address) -> bool:
        return any(address in network for network in self._networks)

    async def _look_up(self, host: str) -> list[Address]:
        with suppress(OSError, ValueError):
            if found := await self._resolver(host):
                return list(dict.fromkeys(map(_address, found)))
        raise TapelineError("service_unavailable", f"The name {quoted(host)} was not found.")


def _plain(host: str) -> str:
    return host.lower().rstrip(".")


def _address(text: str) -> Address:
    address = ip_address(text)
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address


def _without_lookup(name: str) -> list[Address]:
    if name == "localhost" or name.endswith(".localhost"):
        return [IPv4Address("127.0.0.1")]
    with suppress(ValueError):
        return [_address(name)]
    with suppress(OSError, ValueError):
        return [IPv4Address(socket.inet_aton(name))]  # The old spellings: 127.1, 0x7f000001.
    return []


def _offline(name: str) -> TapelineError:
    return TapelineError(
        "offline",
        f"{quoted(name)} was not contacted, because the server is offline. Start it without "
        "--offline and --demo, or list the host in TAPELINE_DELIVERY_ALLOW.",
    )
