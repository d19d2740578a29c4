"""TA-Lib and numba, loaded when first needed: each takes a good part of a second."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

Loop = TypeVar("Loop", bound=Callable[..., Any])

_ROWS_BEFORE_COMPILING = 30_000


class _TaLib:
    def __getattr__(self, name: str) -> Any:
        # The extension's own functions skip the wrappers that look for pandas arguments.
        from talib import _ta_lib

        function = getattr(_ta_lib, name)
        setattr(self, name, function)
        return function


ta = _TaLib()


def kernel(loop: Loop) -> Loop:
    """A loop over arrays, run as Python until it has seen enough rows to be worth compiling."""
    rows_seen = 0
    current: Callable[..., Any] = loop

    @wraps(loop)
    def run(*arguments: Any) -> Any:
        nonlocal rows_seen, current
        if current is loop:
            rows_seen += len(arguments[0])
            if rows_seen > _ROWS_BEFORE_COMPILING:
                import numba

                current = numba.njit(cache=True, nogil=True, error_model="numpy")(loop)
        return current(*arguments)

    return cast(Loop, run)
