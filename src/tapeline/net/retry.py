"""How long to wait before trying again, for work that never gives up."""

import random

_FIRST_S, _LONGEST_S = 0.1, 30


class Backoff:
    def __init__(self) -> None:
        self._seconds = _FIRST_S

    def next_s(self) -> float:
        """Longer each time, and uneven, so that many who failed together do not return together."""
        seconds, self._seconds = self._seconds, min(2 * self._seconds, _LONGEST_S)
        return seconds * random.uniform(0.5, 1)

    def reset(self) -> None:
        self._seconds = _FIRST_S
