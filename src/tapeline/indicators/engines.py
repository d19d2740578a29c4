"""TA-Lib and numba, loaded when first needed: each takes a good part of a second."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

Loop = TypeVar("Loop", bound=Callable[..., Any])

_STEPS_BEFORE_COMPILING = 30_000


class _TaLib:
    def __getattr__(self, name: str) -> Any:
        # The extension's own functions skip the wrappers that look for pandas arguments.
        from talib import _ta_lib

        function = getattr(_ta_lib, name)
        setattr(self, name, function)
        return function


ta = _TaLib()


def kernel(loop: Loop) -> Loop:
    """A loop over arrays, run as Python until it has done enough to be worth compiling.

    It is taken to make one step for each row of its first argument, or as many as that says if
    it is a number.
    """
    steps = 0
    current: Callable[..., Any] = loop

    @wraps(loop)
    def run(*arguments: Any) -> Any:
        nonlocal steps, current
        if current is loop:
            steps += arguments[0] if isinstance(arguments[0], int) else len(arguments[0])
            if steps > _STEPS_BEFORE_COMPILING:
                import numba

                current = numba.njit(cache=True, nogil=True, error_model="numpy")(loop)
        return current(*arguments)

    return cast(Loop, run)
