"""TA-Lib and numba, loaded when first needed: each takes a good part of a second."""

import inspect
import threading
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

Loop = TypeVar("Loop", bound=Callable[..., Any])
T = TypeVar("T")

LONG = 8_000
"""Rows from which a kernel is worth loading numba for, where NumPy can do the same job."""
_STEPS_BEFORE_COMPILING = 30_000
_thread = threading.local()


class _TaLib:
    def __getattr__(self, name: str) -> Any:
        # Without the wrapper that looks for pandas arguments.
        from talib import _ta_lib

        function = inspect.unwrap(getattr(_ta_lib, name))
        setattr(self, name, function)
        return function


ta = _TaLib()


def kernel(loop: Loop, **options: Any) -> Loop:
    """A loop over arrays, run as Python until it has done enough to be worth compiling.

    It is taken to make one step for each row of its first argument, or as many as that says if
    it is a number. `options` are numba's.
    """
    steps = 0
    current: Callable[..., Any] = loop

    @wraps(loop)
    def run(*arguments: Any) -> Any:
        nonlocal steps, current
        _thread.ran_kernel = True
        if current is loop:
            steps += arguments[0] if isinstance(arguments[0], int) else len(arguments[0])
            if steps > _STEPS_BEFORE_COMPILING:
                import numba

                current = numba.njit(cache=True, nogil=True, error_model="numpy", **options)(loop)
        return current(*arguments)

    return cast(Loop, run)


def watching_kernels(job: Callable[[], T]) -> tuple[T, bool]:
    """The job's result, and whether it ran a kernel."""
    _thread.ran_kernel = False
    return job(), _thread.ran_kernel
