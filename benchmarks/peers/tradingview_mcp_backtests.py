# /// script
# requires-python = ">=3.11"
# dependencies = ["tradingview-mcp-server==0.7.1"]
# ///
"""The function behind its backtest tool, on bars that another process serves: `URL`."""

import json
import statistics
import sys
import time

from tradingview_mcp.core.services import backtest_service

backtest_service._YF_BASE = sys.argv[1]
times = []
for _ in range(15):
    started = time.process_time()
    answer = backtest_service.run_backtest("BARS", "ema_cross", "2y", interval="1h")
    json.dumps(answer)
    times.append(time.process_time() - started)
print(json.dumps({"seconds": statistics.median(times), "trade_count": answer["total_trades"]}))
