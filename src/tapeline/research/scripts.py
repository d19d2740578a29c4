"""Compiles an account's scripts, with the fields and the saved scripts that they may name."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple, TypeVar

from cachetools import LRUCache

from tapeline.core.compute import Compute
from tapeline.core.errors import TapelineError
from tapeline.fields.field import Asked, Field
from tapeline.fields.history import script_fields
from tapeline.language import (
    Catalogue,
    FieldShape,
    SavedSource,
    Screen,
    Script,
    compile_screen,
    compile_script,
)
from tapeline.language.graph import ordered
from tapeline.research.library import Library, Ref, Version, may_read

T = TypeVar("T")
Settings = Mapping[str, object]
_LOOKUP_S = 60
_CACHED_NODES = 300_000
_CHARACTERS_PER_NODE = 100


class Program(NamedTuple):
    script: Script
    source: str
    ref: str | None = None
    """The saved version, as the account would name it; None for text."""
    author: str | None = None

    def shows_source(self, account: str) -> bool:
        return may_read(account, self.author)


class Scripts:
    def __init__(self, library: Library) -> None:
        # A pool of its own, so that checking a script never waits for a long run.
        self._library, self._compute = library, Compute()
        self._compiled: LRUCache[tuple[str, str, str], Program] = LRUCache(_CACHED_NODES, _size)

    async def compile(
        self,
        account: str,
        *,
        source: str | None = None,
        ref: str | None = None,
        settings: Settings | None = None,
        uses: Mapping[str, str] | None = None,
    ) -> Program:
        """Text, or a saved script. `uses` is `script.uses` from an earlier compile of that text."""
        if ref is not None:
            return await self.compile_saved(
                account, await self._library.find(account, ref), settings
            )
        text, pins = source or "", uses or {}
        key = (text, repr(settings or {}), repr(pins))
        if program := self._compiled.get(key):
            return program
        script = await self.checked(account, lambda it: compile_script(text, it, settings, pins))
        program = Program(script, text)
        # A `use` that is not pinned may find another version next time, or for another account.
        if script.uses.keys() <= pins.keys():
            self._compiled[key] = program
        return program

    async def compile_saved(
        self, account: str, saved: Version, settings: Settings | None = None
    ) -> Program:
        program = await self.compile(
            account, source=saved.source, settings=settings, uses=saved.uses
        )
        return program._replace(ref=saved.ref_for(account), author=saved.account)

    async def compile_either(
        self, account: str, text: str, settings: Settings | None = None
    ) -> Program:
        """A saved script if the text names one, and otherwise the text itself."""
        if ref := Ref.match(text):
            try:
                return await self.compile(account, ref=text, settings=settings)
            except TapelineError as missing:
                # `high-low` and `close/open` are expressions, if nothing is saved as that.
                if missing.code != "not_found" or ref.version is not None:
                    raise
                try:
                    return await self.compile(account, source=text, settings=settings)
                except TapelineError:
                    raise missing from None
        return await self.compile(account, source=text, settings=settings)

    async def compile_each(
        self, account: str, program: Program, settings: Sequence[Settings]
    ) -> list[Script]:
        """The same script under each of several settings."""
        source, uses = program.source, program.script.uses
        return await self.checked(
            account, lambda it: [compile_script(source, it, each, uses) for each in settings]
        )

    async def compile_screen(
        self, account: str, where: str, columns: Mapping[str, str], *, may_read_saved: bool
    ) -> Screen:
        """A scan's condition, which may be empty or a saved script's name, and its columns."""
        saved = None
        if may_read_saved and Ref.match(where):
            program = await self.compile_either(account, where)
            if program.ref:
                saved = replace(program.script, uses={where: program.ref})

        def check(catalogue: Catalogue) -> Screen:
            if not may_read_saved:
                catalogue = catalogue._replace(find_script=_refuse_without_scope)
            return compile_screen(where or "True", columns, catalogue, saved)

        return await self.checked(account, check)

    async def checked(self, account: str, check: Callable[[Catalogue], T]) -> T:
        """Runs a function of the language off the event loop, with what the account may name."""
        loop = asyncio.get_running_loop()

        @cache
        def find_script(ref: str, is_pinned: bool) -> SavedSource:
            finding = self._library.find(account, ref, is_pinned=is_pinned)
            saved = asyncio.run_coroutine_threadsafe(finding, loop).result(_LOOKUP_S)
            return SavedSource(
                f"{saved.account}/{saved.slug}@{saved.version}", saved.source, saved.uses
            )

        return await self._compute.run(lambda: check(Catalogue(field_shapes(), find_script)))

    async def aclose(self) -> None:
        await self._compute.aclose()


def _size(program: Program) -> int:
    return len(ordered(program.script.nodes())) + len(program.source) // _CHARACTERS_PER_NODE


@cache
def field_shapes() -> Mapping[str, FieldShape]:
    return {
        name: FieldShape(
            field.script_columns, partial(_key_problem, field) if field.target == "series" else None
        )
        for name, field in script_fields().items()
    }


def _refuse_without_scope(ref: str, _is_pinned: bool) -> SavedSource:
    message = "Using a saved script needs a credential with the scope scripts:read."
    raise TapelineError("forbidden_scope", message, scopes=["scripts:read"])


def _key_problem(field: Field, key: str) -> str | None:
    problems = field.check(Asked(key, dict.fromkeys(field.takes), True)) if field.check else ()
    return next((problem.message for problem in problems), None)
