"""A window that starts anywhere has the events of the whole history, through the real loader."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tapeline.core.times import HOUR_MS
from tapeline.language import compile_script
from tapeline.market.symbols import Symbols
from tapeline.research.loader import Loader, Window
from tests.support.scripts import MARKETS, ScriptMaker, fired, inputs_for, outputs_of

WINDOW_BARS = 150


def disagreements(server, exchange, market, seeds):
    """Also how many events were compared."""
    bars, other, interval = MARKETS[market]()
    # Under 5,000 bars, so that the stored origin is where the whole history starts.
    bars = bars.known_at(other.available[-1]).last(4800)
    other = other.between(bars.time[0], bars.available[-1])
    exchange.add("BINANCE:AAAUSDT", interval, bars)
    exchange.add("BINANCE:BBBUSDT", interval, other)
    server.clock.set(int(bars.available[-1]) + HOUR_MS // 2)

    async def compare(parts):
        instrument = (await parts[Symbols].resolve("AAAUSDT", "owner")).instrument
        wrong, events = [], 0
        for seed in seeds:
            source = ScriptMaker(seed, symbols=("BBBUSDT",)).definition()
            script = compile_script(source)
            inputs = inputs_for(script.needs, bars, interval, symbols={"BBBUSDT": other})
            whole = outputs_of(script, inputs)
            for start in np.random.default_rng(seed).integers(0, len(bars) - WINDOW_BARS, 3):
                rows = slice(start, start + WINDOW_BARS)
                window = Window(None, int(bars.time[start]), int(bars.time[rows.stop]))
                loaded = await parts[Loader].load(
                    "owner", script.needs, instrument, interval, window
                )
                found = {
                    k: v[loaded.first_row :] for k, v in outputs_of(script, loaded.inputs).items()
                }
                assert_allclose(found["line"], whole["line"][rows], rtol=1e-8, err_msg=source)
                for name in script.events:
                    events += len(fired(found[name]))
                    if fired(found[name]) != fired(whole[name][rows]):
                        wrong.append((seed, int(start), name, source.splitlines()[-3:-1]))
        return wrong, events

    return server.run(compare)


@pytest.mark.parametrize("market", MARKETS)
def test_a_window_starting_anywhere_has_the_events_of_the_whole_history(server, exchange, market):
    wrong, events = disagreements(server, exchange, market, range(80))
    assert wrong == []
    assert events > 3000
