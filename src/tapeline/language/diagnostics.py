"""What is wrong with a script, where, and how to put it right."""

import ast
from collections.abc import Sequence
from typing import Literal, NamedTuple

from tapeline.core.errors import TapelineError

Severity = Literal["error", "warning"]


class Diagnostic(NamedTuple):
    severity: Severity
    code: str
    message: str
    fix: str
    line: int
    column: int
    """Lines and columns count from 1."""

    def __str__(self) -> str:
        return f"Line {self.line}, column {self.column} ({self.code}): {self.message} {self.fix}"


class Mistake(Exception):
    """Raised while checking. The innermost syntax that it passes through becomes its place."""

    def __init__(self, code: str, message: str, fix: str, place: ast.AST | None = None) -> None:
        super().__init__(message)
        self.code, self.message, self.fix, self.place = code, message, fix.strip(), place


class ScriptInvalid(TapelineError):
    def __init__(self, diagnostics: Sequence[Diagnostic]) -> None:
        super().__init__(
            "script_invalid",
            " ".join(str(each) for each in diagnostics if each.severity == "error"),
            diagnostics=[each._asdict() for each in diagnostics],
        )
        self.diagnostics = tuple(diagnostics)
