"""Who is asking."""

from dataclasses import dataclass
from typing import Literal, get_args

from tapeline.core.plans import UNLIMITED, Plan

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
LOCAL = "local"


@dataclass(frozen=True, slots=True)
class Caller:
    account: str
    connection: str
    """The key or grant in use, or `local` for the command line and stdio."""
    scopes: frozenset[str]
    plan: Plan = UNLIMITED
    is_app: bool = False
    """Signed in through OAuth, so it may make nothing that would work after its grant ends."""


LOCAL_OWNER = Caller(OWNER, LOCAL, frozenset(SCOPES))
