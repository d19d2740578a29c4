"""The way into an operation from every surface: scope, meter, arguments, deadline."""

import asyncio
import logging
from collections.abc import Mapping
from typing import Any

from tapeline.access.meter import Meter
from tapeline.access.places import Places
from tapeline.core.errors import InvalidArguments, Problem, TapelineError
from tapeline.core.plans import UNLIMITED
from tapeline.market.symbols import Symbols
from tapeline.operations.registry import Call, Operation
from tapeline.operations.validation import read_arguments

log = logging.getLogger(__name__)

MAX_WAIT_S = 25
_SYMBOL_CHECK_S = 3


def authorize(call: Call, operation: Operation) -> None:
    if not operation.scopes <= call.caller.scopes:
        lacking = sorted(operation.scopes - call.caller.scopes)
        raise TapelineError(
            "forbidden_scope",
            f"{operation.name} needs a credential with the scope {', '.join(lacking)}.",
            scopes=lacking,
        )
    if call.caller.is_app and not operation.for_apps:
        raise TapelineError(
            "forbidden",
            f"{operation.name} is not open to a connected app. Use an API key, the command line "
            "or the web page.",
        )


async def admit(call: Call, operation: Operation) -> None:
    """Authorize a request, and count it toward the caller's plan."""
    authorize(call, operation)
    if call.caller.plan is not UNLIMITED and operation.metered:
        await call.parts[Meter].count(call.caller)


async def perform(
    call: Call, operation: Operation, given: Mapping[str, Any], wait_s: float | None = MAX_WAIT_S
) -> Any:
    """Run an operation that `admit` has allowed. Every failure is a TapelineError."""
    try:
        async with asyncio.timeout(wait_s) as deadline:
            args, problems = read_arguments(operation.arguments, given, call.now_ms())
            if problems:
                raise InvalidArguments(problems + await _symbol_problems(call, given, problems))
            if operation.heavy:
                async with call.parts[Places].hold(call.caller, "heavy_calls"):
                    return await operation.function(call, args)
            return await operation.function(call, args)
    except TapelineError:
        raise
    except Exception as error:
        if deadline.expired():
            raise TapelineError(
                "data_not_ready",
                f"Not finished within {wait_s} s. Fetching goes on in the background: repeat the "
                "same call to get the result.",
                retry_after_s=5,
            ) from None
        log.exception("%s failed", operation.name)
        raise TapelineError(
            "internal_error", f"{operation.name} failed on the server; its log has the cause."
        ) from error


async def _symbol_problems(
    call: Call, given: Mapping[str, Any], found: list[Problem]
) -> list[Problem]:
    """A mistyped symbol goes in the same message as the rest, to save the caller a round."""
    text = given.get("symbol")
    if not isinstance(text, str) or any(problem.param == "symbol" for problem in found):
        return []
    symbols = call.parts[Symbols]
    try:
        if not symbols.is_surely_known(text):
            async with asyncio.timeout(_SYMBOL_CHECK_S):
                await symbols.resolve(text, call.account)
    except TimeoutError:
        pass
    except TapelineError as error:
        if error.code == "invalid_symbol":
            return [Problem("symbol", error.message, error.code)]
    return []
