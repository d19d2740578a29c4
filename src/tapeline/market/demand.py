"""Which instruments somebody is waiting on, so that the recorder keeps their history."""

from collections.abc import Awaitable, Callable, Iterable

Provider = Callable[[], Awaitable[Iterable[str]]]


class Demand:
    """Providers read the store, so that every process sees the same demand."""

    def __init__(self) -> None:
        self._providers: dict[str, Provider] = {}

    def provide(self, name: str, instrument_ids: Provider) -> None:
        self._providers[name] = instrument_ids

    async def ids(self) -> set[str]:
        return {each for provider in list(self._providers.values()) for each in await provider()}
