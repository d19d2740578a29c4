# /// script
# dependencies = ["fastmcp", "orjson", "pandas", "ta-lib", "uvicorn[standard]"]
# ///
"""FastMCP serving candles and indicators from a frame in memory. Prints its URL."""

import socket
import sys

import orjson
import pandas as pd
import talib
import uvicorn
from fastmcp import FastMCP

WARMUP = 500
frame = pd.read_csv(sys.argv[1], index_col="time")
server = FastMCP("peer")


def window(as_of, count):
    end = frame.index.searchsorted(as_of[:19])
    return frame.iloc[end - count : end]


@server.tool(output_schema=None)
async def get_market_data(symbol: str, timeframe: str, klines: int, as_of: str) -> str:
    rows = window(as_of, klines).iloc[::-1].reset_index().to_json(orient="records")
    return f'{{"data":{{"klines@{timeframe}":{rows}}}}}'


@server.tool(output_schema=None)
async def get_market_indicators(
    symbol: str, timeframe: str, limit: int, indicators: list[dict], as_of: str
) -> str:
    bars = window(as_of, limit + WARMUP)
    high, low, close = (bars[name].to_numpy() for name in ("high", "low", "close"))
    times, answer = bars.index[: -limit - 1 : -1].tolist(), {}
    for asked in indicators:
        if asked["type"] == "rsi":
            lines = {"value": talib.RSI(close, asked["period"])}
        elif asked["type"] == "macd":
            three = talib.MACD(close, asked["fast"], asked["slow"], asked["signal"])
            lines = dict(zip(("macd", "signal", "histogram"), three, strict=True))
        else:
            lines = {"value": talib.ADX(high, low, close, asked["period"])}
        columns = {"time": times} | {k: v[: -limit - 1 : -1].tolist() for k, v in lines.items()}
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        answer[asked["id"]] = {"type": asked["type"], "values": rows}
    return orjson.dumps({"data": {"indicators": answer}}).decode()


listener = socket.create_server(("127.0.0.1", 0))
print(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", flush=True)
application = server.http_app(stateless_http=True, json_response=True)
uvicorn.Server(uvicorn.Config(application, log_level="error", timeout_keep_alive=600)).run(
    [listener]
)
