"""The long-lived parts of one process, each built once, when first asked for."""

from collections.abc import Awaitable, Callable, Iterator, Mapping
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from types import ModuleType
from typing import Any, TypeVar

T = TypeVar("T")
Builder = Callable[["Parts"], object]
Builders = Mapping[type, Builder]
Job = Callable[["Parts"], Awaitable[None]]


class Parts:
    def __init__(self, builder_of: Callable[[type], Builder]) -> None:
        self._builder_of = builder_of
        self._built: dict[type, Any] = {}

    def __getitem__(self, kind: type[T]) -> T:
        if kind not in self._built:
            self._built[kind] = self._builder_of(kind)(self)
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


def modules_to_search(package: str, text: str) -> Iterator[ModuleType]:
    """Import a package's modules one at a time, first those whose source has this text.

    A command stops at the one that it needs, and so starts sooner.
    """
    files = sorted(Path(import_module(package).__path__[0]).glob("[!_.]*.py"))
    for file in sorted(files, key=lambda file: text.encode() not in file.read_bytes()):
        yield import_module(f"{package}.{file.stem}")
