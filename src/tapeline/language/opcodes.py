"""The operations on single values, and the instructions of the `@each_bar` machine."""

from enum import IntEnum, auto


class Op(IntEnum):
    COPY = auto()
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    MODULO = auto()
    POWER = auto()
    ABS = auto()
    SIGN = auto()
    FLOOR = auto()
    CEIL = auto()
    TRUNCATE = auto()
    ROUND = auto()
    SQRT = auto()
    EXP = auto()
    LOG = auto()
    LOG10 = auto()
    SIN = auto()
    COS = auto()
    TAN = auto()
    ATAN = auto()
    MIN = auto()
    MAX = auto()
    LESS = auto()
    AT_MOST = auto()
    EQUAL = auto()
    UNEQUAL = auto()
    NOT = auto()
    # From here on, an unknown operand need not make the result unknown.
    AND = auto()
    OR = auto()
    CHOOSE = auto()
    IS_UNKNOWN = auto()
    OR_ELSE = auto()
    # From here on, only the machine.
    LOAD = auto()
    JUMP = auto()
    JUMP_UNLESS = auto()
    RETURN = auto()


CONDITIONS = frozenset(
    {Op.LESS, Op.AT_MOST, Op.EQUAL, Op.UNEQUAL, Op.NOT, Op.AND, Op.OR, Op.IS_UNKNOWN}
)
"""Those that give 1, 0 or NaN."""
