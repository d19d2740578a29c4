"""The long-lived parts of one process, each built once, when first asked for."""

from collections.abc import Awaitable, Callable, Mapping
from importlib import import_module
from pkgutil import iter_modules
from types import ModuleType
from typing import Any, TypeVar

T = TypeVar("T")
Builders = Mapping[type, Callable[["Parts"], object]]
Job = Callable[["Parts"], Awaitable[None]]


class Parts:
    def __init__(self, builders: Builders) -> None:
        self._builders = builders
        self._built: dict[type, Any] = {}

    def __getitem__(self, kind: type[T]) -> T:
        if kind not in self._built:
            self._built[kind] = self._builders[kind](self)
        part: T = self._built[kind]
        return part

    async def aclose(self) -> None:
        """Close the parts, each before those that it was built from."""
        for part in reversed(list(self._built.values())):
            if hasattr(part, "aclose"):
                await part.aclose()


def modules_of(package: str) -> list[ModuleType]:
    """Import every module of a package, so that adding a file is all it takes to extend it."""
    found = iter_modules(import_module(package).__path__)
    return [import_module(f"{package}.{module.name}") for module in found]
