"""Who is asking."""

from dataclasses import dataclass
from typing import Literal, get_args

Scope = Literal[
    "market:read",
    "market:write",
    "scripts:read",
    "scripts:write",
    "runs:write",
    "alerts:read",
    "alerts:write",
    "paper:read",
    "paper:write",
]
SCOPES: tuple[Scope, ...] = get_args(Scope)
OWNER = "owner"


@dataclass(frozen=True, slots=True)
class Caller:
    account: str
    connection: str
    """The key or grant in use, or `local` for the command line and stdio."""
    scopes: frozenset[str]


LOCAL_OWNER = Caller(OWNER, "local", frozenset(SCOPES))
