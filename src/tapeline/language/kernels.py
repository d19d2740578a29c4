"""What each operation means, once, for whole arrays and for the `@each_bar` machine.

Importing this loads numba: do it on first use, off the event loop.
"""

# mypy: disable-error-code="untyped-decorator, no-any-return"
import math

import numpy as np
from numba import njit, types
from numpy.typing import NDArray

from tapeline.core.series import Floats
from tapeline.indicators.logic import TIE
from tapeline.language.opcodes import Op

_ROUNDING = 1e-12
_SERIES = types.Array(types.float64, 1, "A", readonly=True)
_TABLE = types.Array(types.float64, 2, "C")
_CODE = types.Array(types.int32, 2, "C", readonly=True)


@njit(forceinline=True)
def _tied(a: float, b: float) -> bool:
    return abs(a - b) <= TIE * max(abs(a), abs(b))


@njit(forceinline=True, error_model="numpy")
def _of_known(op: int, a: float, b: float) -> float:
    if op == Op.COPY:
        return a
    if op == Op.ADD:
        return a + b
    if op == Op.SUBTRACT:
        # So that `a - b > 0` does not turn on rounding where `a > b` would not.
        return 0.0 if abs(a - b) < _ROUNDING * abs(b) else a - b
    if op == Op.MULTIPLY:
        return a * b
    if op == Op.DIVIDE:
        return a / b
    if op == Op.MODULO:
        return a % b
    if op == Op.POWER:
        return math.pow(a, b)
    if op == Op.ABS:
        return abs(a)
    if op == Op.SIGN:
        return float(np.sign(a))
    if op == Op.FLOOR:
        return float(np.floor(a))
    if op == Op.CEIL:
        return float(np.ceil(a))
    if op == Op.TRUNCATE:
        return float(np.trunc(a))
    if op == Op.ROUND:
        return float(np.rint(a))
    if op == Op.SQRT:
        return math.sqrt(a)
    if op == Op.EXP:
        return math.exp(a)
    if op == Op.LOG:
        return math.log(a)
    if op == Op.LOG10:
        return math.log10(a)
    if op == Op.SIN:
        return math.sin(a)
    if op == Op.COS:
        return math.cos(a)
    if op == Op.TAN:
        return math.tan(a)
    if op == Op.ATAN:
        return math.atan(a)
    if op == Op.MIN:
        return min(a, b)
    if op == Op.MAX:
        return max(a, b)
    if op == Op.LESS:
        return 1.0 * ((a < b) > _tied(a, b))
    if op == Op.AT_MOST:
        return 1.0 * ((a < b) | _tied(a, b))
    if op == Op.EQUAL:
        return 1.0 * _tied(a, b)
    if op == Op.UNEQUAL:
        return 1.0 - _tied(a, b)
    return 1.0 - a


@njit(forceinline=True, error_model="numpy")
def _operate(op: int, a: float, b: float, c: float) -> float:
    """A condition is 1, 0 or NaN. Operands that an operation lacks repeat its last one.

    An indicator that overflows gives infinity, which counts as unknown.
    """
    if op <= Op.NOT:
        result = _of_known(op, a, b)
        return result if math.isfinite(result) & math.isfinite(a) & math.isfinite(b) else math.nan
    if op == Op.AND:
        return 0.0 if (a == 0) | (b == 0) else a * b
    if op == Op.OR:
        return 1.0 if (a == 1) | (b == 1) else a + b
    if op == Op.CHOOSE:
        return b if a == 1 else c if a == 0 else math.nan
    if op == Op.IS_UNKNOWN:
        return 1.0 - math.isfinite(a)
    return a if math.isfinite(a) else b


@njit((types.int64, _SERIES, _SERIES, _SERIES), cache=True, nogil=True, error_model="numpy")
def operate(op: int, a: Floats, b: Floats, c: Floats) -> Floats:
    """Element by element. Operands have one length, or hold a single value that stands for all."""
    count = len(a) if len(a) != 1 else len(b) if len(b) != 1 else len(c)
    for operand in (a, b, c):
        if len(operand) != 1 and len(operand) != count:
            raise ValueError("operands differ in length")
    step_a, step_b, step_c = len(a) != 1, len(b) != 1, len(c) != 1
    result = np.empty(count)
    for row in range(count):
        result[row] = _operate(op, a[row * step_a], b[row * step_b], c[row * step_c])
    return result


@njit(
    (_CODE, _SERIES, _TABLE, _TABLE, types.int64, types.int64),
    cache=True,
    nogil=True,
    boundscheck=True,
    error_model="numpy",
)
def run_machine(
    code: NDArray[np.int32],
    first_registers: Floats,
    inputs: Floats,
    results: Floats,
    steps_per_bar: int,
    steps: int,
) -> int:
    """Fill `results` from the first registers after each bar. Returns the steps left, or -1."""
    registers = first_registers.copy()
    for bar in range(results.shape[1]):
        allowed = min(steps, steps_per_bar)
        at = taken = 0
        while True:
            op, target, a, b = code[at, 0], code[at, 1], code[at, 2], code[at, 3]
            if op == Op.RETURN:
                break
            taken += 1
            if taken > allowed:
                return -1
            if op < Op.LOAD:
                c = registers[code[at, 4]]
                registers[target] = _operate(op, registers[a], registers[b], c)
            elif op == Op.LOAD:
                ago = registers[b]
                registers[target] = inputs[a, bar - int(ago)] if 0 <= ago <= bar else math.nan
            elif op == Op.JUMP or registers[a] != 1:
                at = target - 1
            at += 1
        steps -= taken
        for part in range(results.shape[0]):
            results[part, bar] = registers[part]
    return steps
