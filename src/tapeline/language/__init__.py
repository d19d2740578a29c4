"""The script language: parse, check and evaluate, with no I/O.

    script = compile_script("rsi(close, 14) < 30", catalogue, settings)
    script.needs  # what to load, and how far back
    [fires] = evaluate([script.events["signal"].fires], Inputs(bars, interval, calendar))

Values are float arrays as long as the bars. NaN is unknown; a condition is 1, 0 or NaN.
"""

from tapeline.language.compiler import compile_script
from tapeline.language.diagnostics import Diagnostic, ScriptInvalid
from tapeline.language.evaluator import Plan, evaluate
from tapeline.language.graph import Node
from tapeline.language.inputs import Budget, FieldRef, Inputs, Other
from tapeline.language.latest import Latest
from tapeline.language.needs import Needs, Reach
from tapeline.language.screen import Screen, compile_screen
from tapeline.language.script import Catalogue, FieldShape, SavedSource, Script

__all__ = [
    "Budget",
    "Catalogue",
    "Diagnostic",
    "FieldRef",
    "FieldShape",
    "Inputs",
    "Latest",
    "Needs",
    "Node",
    "Other",
    "Plan",
    "Reach",
    "SavedSource",
    "Screen",
    "Script",
    "ScriptInvalid",
    "compile_screen",
    "compile_script",
    "evaluate",
]
