"""Moves scripts between files and the server. Each file gets an outcome of its own."""

import difflib
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

from tapeline.cli.options import Mode
from tapeline.cli.project import SUFFIX, Project, as_read, read_text, script_file, write_text
from tapeline.core.errors import CODES, TapelineError, did_you_mean, quoted
from tapeline.research.library import SLUG, Ref

Outcome = dict[str, Any]
_USED = re.compile(rf"""\buse\(\s*["']({SLUG})""")
_ABOUT_ONE_FILE = (1, 4)
"""Exit codes. Any other failure, such as a refused key, would be the same for every file."""
_BREAKOUT = "length = input(20, min=2, max=400)\nbreakout = close > highest(high, length)[1]\n"
_TEMPLATES = {
    "definition": "# A close above the recent high.\n"
    f'{_BREAKOUT}event("breakout", breakout, rsi=rsi(close, 14))\n',
    "indicator": "# How far the close is from its average, in ATRs.\n"
    "length = input(20, min=2, max=400)\n"
    'plot((close - ema(close, length)) / atr(14), name="stretch")\n',
    "study": "# What follows a close above the recent high.\n"
    f'{_BREAKOUT}study(breakout, horizons=[1, 6, 24], by={{"trend": close > sma(close, 200)}})\n',
    "strategy": "# Buys a close above the recent high, and sells one below the recent low.\n"
    f"{_BREAKOUT}enter_long(breakout, stop=close - 2 * atr(14))\n"
    "exit_long(close < lowest(low, 10)[1])\n",
}


def start(slug: str, kind: str) -> Path:
    path = Project.here().path_of(_checked_slug(slug.removesuffix(SUFFIX)))
    if path.exists():
        raise TapelineError("conflict", f"{_shown(path)} exists already.")
    write_text(path, _TEMPLATES[kind])
    return _shown(path)


def validate(mode: Mode, names: Sequence[str]) -> list[Outcome]:
    return [_attempt(path, lambda path: _validated(mode, path)) for path in _files(names)]


def push(
    mode: Mode, names: Sequence[str], details: Mapping[str, Any], *, force: bool
) -> list[Outcome]:
    project = Project.here()

    def push_one(path: Path) -> Outcome:
        slug, source = _checked_slug(path.stem), read_text(path)
        if "exit_code" in (checked := _validated(mode, path)):
            return checked
        saved = _latest(mode, slug)
        if saved and saved["source"] != source and not force:
            _refuse_if_unseen(project, saved)
        base = saved["version"] if saved else 0
        arguments = {"slug": slug, "source": source, "base_version": base, **details}
        result = mode.call("save_script", **arguments)
        project.note_synced(slug, source)
        status = f"{'saved as' if result['changed'] else 'same as'} {result['ref']}"
        return checked | {"status": status, "ref": result["ref"]}

    return [_attempt(path, push_one) for path in _used_first(_files(names))]


def pull(mode: Mode, names: Sequence[str], *, force: bool) -> list[Outcome]:
    project = Project.here()

    def pull_one(ref: str, path: Path) -> Outcome:
        saved = mode.call("get_script", script=ref)
        if "source" not in saved:
            raise TapelineError("conflict", f"{ref} can be run, but only its author can read it.")
        slug, source = path.stem, as_read(saved["source"])
        here = read_text(path) if path.exists() else None
        if here not in (None, source) and not force and not project.is_as_synced(slug, here or ""):
            if project.is_as_synced(slug, source):
                return {"status": f"kept: it has changes since {saved['ref']} to push"}
            raise TapelineError(
                "version_conflict",
                f"This file has changes that were never pushed, and {saved['ref']} differs too. "
                "See `tapeline scripts diff`; --force overwrites the file.",
            )
        write_text(path, source)
        project.note_synced(slug, source)
        status = f"{'same as' if here == source else 'written from'} {saved['ref']}"
        return {"status": status, "ref": saved["ref"]}

    given = names or [each["slug"] for each in mode.every_row("list_scripts", scope="mine")]
    outcomes = []
    for name in given:
        ref = Path(name).stem if name.endswith(SUFFIX) else name
        path = project.path_of(found.slug if (found := Ref.match(ref)) else _checked_slug(ref))
        outcomes.append(_attempt(path, partial(pull_one, ref)))
    return outcomes


def diff(mode: Mode, names: Sequence[str]) -> list[Outcome]:
    def diff_one(path: Path) -> Outcome:
        saved = _latest(mode, _checked_slug(path.stem))
        ref, source = (saved["ref"], saved["source"]) if saved else ("(not saved)", "")
        sides = source.splitlines(), read_text(path).splitlines()
        lines = list(difflib.unified_diff(*sides, ref, str(_shown(path)), lineterm=""))
        status = f"{'differs from' if lines else 'same as'} {ref}" if saved else "not saved yet"
        return {"status": status, "diff": lines}

    return [_attempt(path, diff_one) for path in _files(names)]


def _attempt(path: Path, work: Callable[[Path], Outcome]) -> Outcome:
    try:
        outcome = work(path)
    except TapelineError as error:
        if error.exit_code not in _ABOUT_ONE_FILE:
            raise
        status = f"Error {error.general_code}: {error.message}"
        outcome = {"status": status, "exit_code": error.exit_code}
    return {"path": str(_shown(path))} | outcome


def _validated(mode: Mode, path: Path) -> Outcome:
    checked: Outcome = mode.call("validate_script", source=read_text(path))
    if checked["ok"]:
        return checked | {"status": f"a valid {checked['kind']}"}
    return checked | {"status": "invalid", "exit_code": CODES["script_invalid"].exit_code}


def _latest(mode: Mode, slug: str) -> dict[str, Any] | None:
    try:
        saved: dict[str, Any] = mode.call("get_script", script=slug)
    except TapelineError as error:
        if error.code != "not_found":
            raise
        return None
    return saved | {"source": as_read(saved["source"])}


def _refuse_if_unseen(project: Project, saved: Mapping[str, Any]) -> None:
    if not project.is_as_synced(saved["slug"], saved["source"]):
        raise TapelineError(
            "version_conflict",
            f"{saved['ref']} was saved from elsewhere. See `tapeline scripts diff`, then "
            "`pull` to take it, or `push --force` to save this file after it.",
        )


def _files(names: Iterable[str]) -> list[Path]:
    paths = []
    for name in names:
        if path := script_file(name):
            paths.append(path)
        else:
            project = Project.find()
            near = did_you_mean(name, [each.stem for each in project.files()] if project else [])
            raise TapelineError("not_found", f"No script file {quoted(name)}.{near}")
    return paths or Project.here().files()


def _used_first(paths: Sequence[Path]) -> list[Path]:
    by_slug = {path.stem: path for path in paths}
    texts = {path: path.read_text("utf-8", "replace") for path in paths}
    uses = {
        path: {by_slug[slug] for slug in _USED.findall(text) if slug in by_slug} - {path}
        for path, text in texts.items()
    }
    try:
        return list(TopologicalSorter(uses).static_order())
    except CycleError:
        return list(paths)  # They use one another's earlier versions.


def _checked_slug(text: str) -> str:
    if not re.fullmatch(SLUG, text):
        raise TapelineError(
            "invalid_parameter",
            f"{quoted(text)} cannot name a script. Use 2 to 63 lower-case letters, digits and "
            "hyphens, like golden-cross.",
        )
    return text


def _shown(path: Path) -> Path:
    return Path(os.path.relpath(path)) if path.drive == Path.cwd().drive else path
