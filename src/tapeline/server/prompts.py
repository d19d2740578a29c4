"""Ready-made requests that an app can offer its user."""

from typing import NamedTuple

import mcp_types as types
from mcp.shared.exceptions import MCPError

from tapeline.core.errors import did_you_mean, quoted


class _Prompt(NamedTuple):
    description: str
    arguments: dict[str, tuple[str, str | None]]
    """Each one's description and default; with no default it is required."""
    text: str


_SYMBOL = ("A market, like BTCUSDT or AAPL", "BTCUSDT")
_TIMEFRAME = ("Like 1h or 1d", "1h")
_PROMPTS = {
    "market_brief": _Prompt(
        "A short brief on one market",
        {"symbol": _SYMBOL},
        "Write a short market brief on {symbol}. In one get_market_data call, get price_change, "
        "30 daily klines and any other field that applies to it. With get_market_indicators, get "
        "the daily RSI, ATR and the 50 and 200 EMA. Cover trend, momentum, volatility and the "
        "levels that matter. Say as of when the data is, and if any is stale or simulated.",
    ),
    "test_idea": _Prompt(
        "Find out whether a trading idea has worked",
        {"idea": ("The idea, in plain words", None), "symbol": _SYMBOL, "timeframe": _TIMEFRAME},
        "Test this idea on {symbol} at {timeframe}: {idea}\n\nRead the `language` page with "
        "read_docs, write the idea as a script and check it with validate_script. With run_script, "
        "study what followed its events against the baseline, then backtest it with costs. Report "
        "the sample size and whether the result could be luck.",
    ),
    "script_to_alert": _Prompt(
        "Turn a script into an alert",
        {
            "script": ("Its source or its saved name", None),
            "symbol": _SYMBOL,
            "timeframe": _TIMEFRAME,
        },
        "Alert me when this script fires on {symbol} at {timeframe}:\n\n{script}\n\nCheck it with "
        "validate_script, then call set_alert. Tell me whether it holds now, how often it has "
        "fired lately, and where a firing will go.",
    ),
}


async def list_prompts(_context: object, _params: object) -> types.ListPromptsResult:
    return types.ListPromptsResult(
        prompts=[
            types.Prompt(
                name=name,
                description=prompt.description,
                arguments=[
                    types.PromptArgument(name=key, description=about, required=default is None)
                    for key, (about, default) in prompt.arguments.items()
                ],
            )
            for name, prompt in _PROMPTS.items()
        ]
    )


async def get_prompt(
    _context: object, params: types.GetPromptRequestParams
) -> types.GetPromptResult:
    prompt, given = _PROMPTS.get(params.name), params.arguments or {}
    if prompt is None:
        message = f"Unknown prompt {quoted(params.name)}.{did_you_mean(params.name, _PROMPTS)}"
        raise MCPError(types.INVALID_PARAMS, message)
    values = {key: given.get(key) or default for key, (_, default) in prompt.arguments.items()}
    if lacking := [key for key, value in values.items() if value is None]:
        raise MCPError(types.INVALID_PARAMS, f"{params.name} needs {', '.join(lacking)}.")
    content = types.TextContent(type="text", text=prompt.text.format(**values))
    return types.GetPromptResult(
        description=prompt.description, messages=[types.PromptMessage(role="user", content=content)]
    )
