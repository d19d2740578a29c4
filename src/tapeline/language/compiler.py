"""Source text to a `Script`. The first call may load numba: make it off the event loop."""

import ast
from collections.abc import Mapping, Sequence

from tapeline.core.errors import bad_argument, did_you_mean
from tapeline.language import limits
from tapeline.language.checker import AlreadyReported, Checker, Effort
from tapeline.language.diagnostics import Diagnostic, Mistake, ScriptInvalid
from tapeline.language.graph import Node
from tapeline.language.needs import Needs, TooManySeries, needs_of
from tapeline.language.parser import parse
from tapeline.language.script import Catalogue, SavedSource, Script

_MOST_ERRORS = 10
_NO_CATALOGUE = Catalogue()


def compile_script(
    source: str,
    catalogue: Catalogue = _NO_CATALOGUE,
    settings: Mapping[str, object] | None = None,
    uses: Mapping[str, str] | None = None,
) -> Script:
    """Raises ScriptInvalid, or InvalidArguments for a setting that the script does not have.

    `uses` is `Script.uses` from when the script was saved, which keeps its `use` calls pinned.
    """
    checker = Checker(parse(source), catalogue, settings or {}, uses or {}, Effort())
    script = check(checker)
    script.needs = checked_needs(checker, list(script.nodes()))
    return script


def check_used(user: Checker, saved: SavedSource, settings: Mapping[str, object]) -> Script:
    effort = user.effort
    if effort.use_depth >= limits.USE_DEPTH:
        message = f"Scripts may use one another {limits.USE_DEPTH} deep."
        raise Mistake("too_deep", message, "Paste the innermost one in.")
    effort.use_depth += 1
    try:
        return check(Checker(parse(saved.source), user.catalogue, settings, saved.uses, effort))
    finally:
        effort.use_depth -= 1


def check(checker: Checker) -> Script:
    errors = _run_statements(checker)
    script = checker.script
    if not errors and (mistake := _wrong_as_a_whole(checker)):
        errors.append(checker.parsed.diagnose(mistake))
    if errors:
        raise ScriptInvalid([*errors, *script.warnings])
    if unknown := [name for name in checker.settings if name not in script.settings]:
        has = f"Its inputs: {', '.join(script.settings) or 'none'}."
        message = f"The script has no input {unknown[0][:64]}."
        near = did_you_mean(unknown[0], script.settings)
        raise bad_argument("settings", f"{message}{near} {has}")
    return script


def checked_needs(checker: Checker, nodes: Sequence[Node]) -> Needs:
    try:
        return needs_of(nodes, limits.OTHER_SERIES)
    except TooManySeries:
        message = f"A script may read {limits.OTHER_SERIES} series through `at`, `of` and fields."
        mistake = Mistake("too_large", message, "To look at many symbols, scan them.")
        raise ScriptInvalid([checker.parsed.diagnose(mistake)]) from None


def _run_statements(checker: Checker) -> list[Diagnostic]:
    """Carries on after a wrong statement, so that one answer lists several."""
    errors: list[Diagnostic] = []
    for statement in checker.parsed.statements:
        try:
            checker.run([statement])
        except AlreadyReported:
            checker.broken_names |= _names_assigned(statement)
        except Mistake as mistake:
            checker.broken_names |= _names_assigned(statement)
            errors.append(checker.parsed.diagnose(mistake))
            if len(errors) == _MOST_ERRORS or mistake.code in ("too_large", "too_deep"):
                break
    return list(dict.fromkeys(errors))


def _names_assigned(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef):
        return {statement.name}
    names = (part for part in ast.walk(statement) if isinstance(part, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


def _wrong_as_a_whole(checker: Checker) -> Mistake | None:
    script, last = checker.script, next(reversed(checker.parsed.statements), None)
    entered = {entry.side for entry in script.entries}
    if side := next((each.side for each in script.exits if each.side not in entered), None):
        message = f"The script has `exit_{side}` but never enters {side}."
        return Mistake("no_output", message, f"Add `enter_{side}(when)`.", last)
    if script.entries and script.study:
        message = "A script is a study or a strategy, not both."
        return Mistake("duplicate_output", message, "Make two scripts.", last)
    if next(script.nodes(), None) is None:
        fix = 'End with a condition alone on a line, or with `plot(x)` or `event("name", when)`.'
        return Mistake("no_output", "The script gives nothing.", fix, last)
    return None
