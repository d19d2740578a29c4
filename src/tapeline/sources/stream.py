"""What a venue's stream speaks. Connecting, sharing and watching it are the same for all.

ccxt's own streams are not used: they build a dictionary for each trade, hide drops, and lose the
flag that says that a bar is closed.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

from tapeline.core.instrument import Instrument
from tapeline.sources.pages import Layout

TRADES = ""
Topic = tuple[str, str]
"""A symbol as the stream spells it, and `TRADES` or the venue's word for an interval."""


class Trade(NamedTuple):
    symbol: str
    price: float
    time_ms: int


class ClosedBar(NamedTuple):
    topic: Topic
    row: Any
    """Laid out as the stream's `bar_layout` says."""


class Subscribed(NamedTuple):
    """The venue names either the topics or the request."""

    topics: Sequence[Topic] = ()
    request_id: int | None = None


class Numbered(NamedTuple):
    """Comes before a trade, from a venue that numbers its trades and may leave some out."""

    symbol: str
    number: int


Event = Trade | ClosedBar | Subscribed | Numbered


class Stream(ABC):
    topics_per_socket = 200
    topics_per_request = 1
    request_gap_s = 0.02
    ping: Any = None
    """What it wants in place of the protocol's own ping."""
    bar_layout: Layout | None = None
    """None if it does not say when a bar is closed."""
    grants_by_id = False
    """Whether it grants a subscription by naming the request, not the topics."""
    replays = False
    """Whether a subscription begins with trades from before it."""

    def __init__(self, url: str) -> None:
        self.url = url

    def symbol(self, instrument: Instrument) -> str:
        return instrument.native

    @abstractmethod
    def request(self, topics: Sequence[Topic], subscribe: bool, request_id: int) -> Any:
        """The message that subscribes to the topics, or ends those subscriptions."""

    @abstractmethod
    def events(self, frame: bytes) -> Sequence[Event]:
        """What a frame says. One of another shape raises what `failures.parsing` expects."""


def verb(subscribe: bool) -> str:
    return "subscribe" if subscribe else "unsubscribe"
