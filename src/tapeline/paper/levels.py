"""The prices at which something happens, kept sorted, so that a trade looks only at the nearest."""

from bisect import bisect_left, bisect_right, insort
from math import inf, isinf
from typing import NamedTuple

from tapeline.indicators.logic import TIE
from tapeline.paper.records import Order, Position

_Place = tuple[float, int, str]


class Trigger(NamedTuple):
    key: str
    """An order's id, or for a liquidation its book's."""
    book_id: str
    direction: int
    """1 if a rise reaches it, -1 if a fall does."""
    level: float
    since_ms: int
    number: int = 0
    trail: float = 0.0
    takes: float = 0.0
    """Its quantity, if it becomes a market order."""

    @staticmethod
    def of_order(order: Order, book_id: str) -> "Trigger":
        direction = -order.side if order.type == "limit" else order.side
        return Trigger(
            order.id,
            book_id,
            direction,
            -direction * inf if order.price is None else float(order.price),
            order.since_ms,
            order.number,
            float(order.trail or 0) if order.type == "trailing" else 0.0,
            0.0 if order.type == "limit" else float(order.remaining),
        )

    @staticmethod
    def of_position(position: Position, book_id: str) -> "Trigger | None":
        if (price := position.liquidation_price) is None:
            return None
        return Trigger(book_id, book_id, -position.side, float(price), position.since_ms)


class Levels:
    def __init__(self) -> None:
        self.triggers: dict[str, Trigger] = {}
        self._rising: list[_Place] = []
        self._falling: list[_Place] = []

    def add(self, trigger: Trigger) -> None:
        self.remove(trigger.key)
        self.triggers[trigger.key] = trigger
        insort(self._places(trigger.direction), _place(trigger))

    def remove(self, key: str) -> None:
        if trigger := self.triggers.pop(key, None):
            places = self._places(trigger.direction)
            del places[bisect_left(places, _place(trigger))]

    def is_reached(self, low: float, high: float) -> bool:
        rising, falling = self._rising, self._falling
        return bool((rising and rising[0][0] <= high) or (falling and falling[0][0] <= -low))

    def reached(self, low: float, high: float) -> list[Trigger]:
        return [
            self.triggers[key]
            for places, reach in ((self._rising, high), (self._falling, -low))
            for _, _, key in places[: bisect_right(places, reach, key=lambda place: place[0])]
        ]

    def nearest(self, direction: int) -> Trigger | None:
        """The first that a price moving that way meets; of equals, the oldest."""
        places = self._places(direction)
        return self.triggers[places[0][2]] if places else None

    def _places(self, direction: int) -> list[_Place]:
        return self._rising if direction > 0 else self._falling


def _place(trigger: Trigger) -> _Place:
    tie = 0 if isinf(trigger.level) else TIE * abs(trigger.level)
    return trigger.direction * trigger.level - tie, trigger.number, trigger.key
