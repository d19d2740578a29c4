"""`python -m tests.support.exchange`: print the relay's URL, then serve until interrupted."""

import argparse
import threading
from contextlib import suppress

from tapeline.core.clock import Clock
from tapeline.core.times import HOUR_MS, iso
from tests.support.bars import random_bars
from tests.support.exchange import Exchange
from tests.support.shared import real_bars

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("ids", nargs="*", default=["BINANCE:BTCUSDT", "BINANCE:BTCUSDT.P"])
parser.add_argument("--port", type=int, default=0)
parser.add_argument("--hours", type=int, default=40_000, help="seeded hourly bars up to now")
parser.add_argument("--real", action="store_true", help="Binance's own hourly BTCUSDT instead")
options = parser.parse_args()

start = iso((Clock().now_ms() // HOUR_MS - options.hours) * HOUR_MS)
with Exchange(port=options.port) as exchange, suppress(KeyboardInterrupt):
    for seed, instrument_id in enumerate(options.ids):
        if options.real:
            bars = real_bars("binance_BTCUSDT_1h", "1h")
        else:
            bars = random_bars(options.hours + 48, start=start, seed=seed)
        exchange.add(instrument_id, "1h", bars)
    print(exchange.url, flush=True)
    threading.Event().wait()
