"""An operation is declared once; its tool, its route and its docs are derived from that."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from inspect import getdoc
from typing import Any, Literal, NamedTuple, TypeVar, get_args, get_type_hints

from tapeline.core.caller import Caller, Scope
from tapeline.core.clock import Clock
from tapeline.core.parts import Parts, modules_of, modules_to_search
from tapeline.operations.arguments import Arguments

Toolset = Literal["data", "charts", "research", "alerts", "paper"]
TOOLSETS: tuple[Toolset, ...] = get_args(Toolset)
Effect = Literal["read", "drain", "create", "set", "destroy"]
"""`set` and `destroy` can be repeated to no further effect; `drain` consumes what it returns."""


@dataclass(slots=True)
class Call:
    caller: Caller
    parts: Parts
    valid_until_ms: int = 0
    """Set by a read whose answer stays the same until then, so that a repeat is served as is."""

    @property
    def account(self) -> str:
        return self.caller.account

    def now_ms(self) -> int:
        return self.parts[Clock].now_ms()


class Markdown(str):
    """A result that is text, not JSON."""


class Picture(NamedTuple):
    """A result with an image. A tool gives both; a route gives the image if there is no `data`."""

    image: bytes
    media_type: str
    data: Any = None


class Resource(NamedTuple):
    uri: str
    name: str
    description: str = ""


class Resources(NamedTuple):
    """Offers an operation as MCP resources, with one of its arguments in the URI."""

    template: str
    """Like `tapeline://docs/{topic}`, or a fixed URI."""
    listing: Callable[[Call], Awaitable[Sequence[Resource]]]
    media_type: str = "application/json"
    arguments: Mapping[str, Any] = {}


Function = Callable[[Call, Any], Awaitable[Any]]
F = TypeVar("F", bound=Function)


@dataclass(frozen=True, kw_only=True, eq=False)
class Operation:
    name: str
    description: str
    arguments: type[Arguments]
    function: Function
    route: str
    """Like `GET /v1/alerts/{alert_id}`. Arguments not in the path are the query, or the body."""
    scope: Scope | tuple[Scope, ...]
    example: Mapping[str, Any]
    """Arguments that work on a demo server; the docs show them and the access test calls them.

    `"{set_alert.alert_id}"` stands for that part of the result of another operation's example.
    """
    toolset: Toolset | None = None
    """None keeps it from MCP: housekeeping, and routes that a tool already covers."""
    effect: Effect = "read"
    open_world: bool = False
    """Whether it may reach an upstream."""
    heavy: bool = False
    """Takes one of the plan's places for heavy calls while it runs."""
    metered: bool = True
    """Whether it counts toward the plan's requests."""
    for_apps: bool = True
    """False keeps it from OAuth tokens: for whatever would outlast or widen an app's access."""
    field_route: bool = False
    """Answers in the field routes' envelope, with their error codes."""
    upload_bytes: int = 0
    """The size limit, if its `files` argument is uploaded."""
    secret_keys: tuple[str, ...] = ()
    """Keys of the result that are shown once and never stored."""
    resources: tuple[Resources, ...] = ()
    app: str | None = None
    """The `ui://` resource that shows a call, in clients that support MCP Apps."""
    scopes: frozenset[str] = field(init=False)

    def __post_init__(self) -> None:
        scopes = (self.scope,) if isinstance(self.scope, str) else self.scope
        object.__setattr__(self, "scopes", frozenset(scopes))

    @property
    def method(self) -> str:
        return self.route.split()[0]

    @property
    def path(self) -> str:
        return self.route.split()[1]


_CATALOGUE = "tapeline.operations.catalogue"
_OPERATIONS: dict[str, Operation] = {}


def operation(**declaration: Any) -> Callable[[F], F]:
    """Declare `async def name(call: Call, args: SomeArguments)`; its docstring describes it."""

    def declare(function: F) -> F:
        derived = {
            "name": function.__name__,
            "description": " ".join((getdoc(function) or "").split()),
            "arguments": get_type_hints(function)["args"],
        }
        declared = Operation(**derived | declaration, function=function)
        if _OPERATIONS.setdefault(declared.name, declared) is not declared:
            raise ValueError(f"two operations are called {declared.name}")
        return function

    return declare


@cache
def operations() -> Mapping[str, Operation]:
    modules_of(_CATALOGUE)
    # Whichever module happened to be imported first, tools are listed in one order.
    return dict(sorted(_OPERATIONS.items(), key=lambda item: item[1].function.__module__))


def operation_named(name: str) -> Operation | None:
    """Like `operations().get`, without importing all the others."""
    modules = modules_to_search(_CATALOGUE, f"async def {name}(")
    while name not in _OPERATIONS and next(modules, None):
        pass
    return _OPERATIONS.get(name)
