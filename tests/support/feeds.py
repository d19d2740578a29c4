"""A watcher of a running server's live feeds, which notes what it is told."""

from tapeline.core.caller import OWNER
from tapeline.core.interval import Interval
from tapeline.core.series import Series
from tapeline.market.live import Feeds
from tapeline.market.symbols import Symbols
from tests.support.server import eventually


class Watcher:
    def __init__(self, server, symbol):
        self.server, self.told, self.batches = server, [], []
        self.instrument = server.run(lambda p: p[Symbols].resolve(symbol, OWNER)).instrument
        self.failures = 0
        """How many of the next gaps or batches of bars it refuses."""

    def on_loop(self, work):
        async def run(parts):
            return work(parts[Feeds])

        return self.server.run(run)

    def watch_trades(self, since_ms=None):
        def on_trade(price, time_ms):
            self.told.append((price, time_ms))

        async def on_gap(gap):
            self._refuse_if_told_to()
            self.told.append(gap)

        self.watch = self.on_loop(lambda f: f.trades(self.instrument, on_trade, on_gap, since_ms))
        return self

    def watch_bars(self, interval, after_ms=None):
        async def on_bars(bars):
            self._refuse_if_told_to()
            self.batches.append(bars)

        interval = Interval.parse(interval)
        self.watch = self.on_loop(lambda f: f.bars(self.instrument, interval, on_bars, after_ms))
        return self

    def close(self):
        self.on_loop(lambda _: self.watch.close())

    def until(self, state):
        eventually(lambda: self.health.state == state)
        return self

    @property
    def health(self):
        return self.on_loop(lambda _: self.watch.health())

    @property
    def prices(self):
        return [each[0] for each in list(self.told) if type(each) is tuple]

    @property
    def gaps(self):
        return [each for each in list(self.told) if type(each) is not tuple]

    @property
    def bars(self):
        return Series.joined(list(self.batches))

    def saw_high(self, price):
        return any(price in gap.bars["high"] for gap in self.gaps)

    def _refuse_if_told_to(self):
        if self.failures:
            self.failures -= 1
            raise RuntimeError("The watcher is busy.")
