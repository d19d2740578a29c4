"""Text to a syntax tree that holds only what the language allows. Nothing is ever executed."""

import ast
import re
import textwrap
from functools import lru_cache
from typing import NamedTuple

from tapeline.language import habits, limits
from tapeline.language.diagnostics import Diagnostic, Mistake, ScriptInvalid, Severity

_ALLOWED = {
    *(ast.Module, ast.Expr, ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Pass),
    *(ast.FunctionDef, ast.arguments, ast.arg, ast.Return),
    *(ast.If, ast.For, ast.While, ast.Break, ast.Continue),
    *(ast.Constant, ast.Name, ast.Load, ast.Store, ast.Tuple, ast.List, ast.Dict),
    *(ast.Call, ast.keyword, ast.Attribute, ast.Subscript, ast.IfExp),
    *(ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow),
    *(ast.UnaryOp, ast.USub, ast.UAdd, ast.Not, ast.BoolOp, ast.And, ast.Or),
    *(ast.Compare, ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq, ast.In, ast.NotIn),
}
_FENCE = re.compile(r"^[ \t]*```\w*[ \t]*$", re.MULTILINE)
_SPLIT = "Split it up, giving the parts names."


class Parsed(NamedTuple):
    statements: list[ast.stmt]
    lines: list[str]
    margin: int
    """The indentation that all lines shared."""

    def diagnose(self, mistake: Mistake, severity: Severity = "error") -> Diagnostic:
        line = getattr(mistake.place, "lineno", 1)
        # The tree counts columns in bytes.
        before = self.lines[line - 1].encode()[: getattr(mistake.place, "col_offset", 0)]
        column = self.margin + len(before.decode(errors="ignore")) + 1
        return Diagnostic(severity, mistake.code, mistake.message, mistake.fix, line, column)


@lru_cache(maxsize=32)
def parse(source: str) -> Parsed:
    if len(source) > limits.SOURCE_CHARACTERS:
        message = f"A script may have {limits.SOURCE_CHARACTERS:,} characters, not {len(source):,}."
        raise _refusal("too_large", message, "Save parts of it, and `use` them.")
    typed = _as_typed(source)
    text = textwrap.dedent(typed)
    lines = text.split("\n")
    margins = (len(a) - len(b) for a, b in zip(typed.split("\n"), lines, strict=True) if b)
    margin = next(margins, 0)
    try:
        tree = ast.parse(text)
    except SyntaxError as error:
        if error.msg.startswith("too many"):  # of brackets, or of levels of indentation
            raise _refusal("too_deep", too_deep().message, _SPLIT, error.lineno or 1) from None
        line = min(error.lineno or 1, len(lines))
        message = f"{error.msg[:1].upper()}{error.msg[1:].rstrip('.?')}."
        column = margin + max(error.offset or 1, 1)
        raise _refusal(
            "syntax", message, habits.fix_for_line(lines[line - 1]), line, column
        ) from None
    except ValueError:
        raise _refusal("syntax", "The script is not plain text.", "Send it as UTF-8.") from None
    except (RecursionError, MemoryError):
        raise _refusal("too_deep", too_deep().message, _SPLIT) from None
    parsed = Parsed(tree.body, lines, margin)
    try:
        _check_allowed(tree, tree, 0)
    except Mistake as mistake:
        raise ScriptInvalid([parsed.diagnose(mistake)]) from None
    return parsed


def too_deep(place: ast.AST | None = None) -> Mistake:
    return Mistake("too_deep", f"A script may nest {limits.NESTING} levels deep.", _SPLIT, place)


def not_allowed(syntax: ast.AST, place: ast.AST | None = None) -> Mistake:
    what, fix = habits.SYNTAX.get(
        type(syntax), (f"Python's {type(syntax).__name__}", "Use assignments and expressions.")
    )
    return Mistake("not_allowed", f"{what} is not part of the language.", fix, place or syntax)


def _as_typed(source: str) -> str:
    """Without what editors and chats add. Lines keep their numbers."""
    text = source.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    return _FENCE.sub("", text.replace("\xa0", " "))


def _check_allowed(syntax: ast.AST, place: ast.AST, depth: int) -> None:
    if hasattr(syntax, "lineno"):
        place = syntax
    if depth > limits.NESTING:
        raise too_deep(place)
    if type(syntax) not in _ALLOWED:
        raise not_allowed(syntax, place)
    for child in ast.iter_child_nodes(syntax):
        _check_allowed(child, place, depth + 1)


def _refusal(code: str, message: str, fix: str, line: int = 1, column: int = 1) -> ScriptInvalid:
    return ScriptInvalid([Diagnostic("error", code, message, fix, line, column)])
