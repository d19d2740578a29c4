"""Every example on the language's page is a script that runs."""

import re
from pathlib import Path

import numpy as np
import pytest

from tapeline.core.interval import Interval
from tapeline.language import limits
from tapeline.market.symbols import Symbols
from tapeline.research.loader import Loader, Window
from tapeline.research.scripts import Scripts

PAGE = (Path(__file__).parents[2] / "docs" / "language.md").read_text("utf-8")
STEP = Interval.parse("30m")
NAMES = "a, b, x, p, q = high, low, close, close > open, volume > volume[1]\n"


def expressions():
    values = PAGE.partition("## Values")[2].partition("## Outputs")[0]
    written = re.findall(r"(?m)^\| (`.*?) \|", values) + re.findall(r"(?m)^`sma.*", values)
    for text in re.findall(r"`([^`]+)`", " ".join(written)):
        if not text.startswith("."):
            call = re.sub(r"(?<=\))\.\w+$", "", text)
        yield NAMES + (call + text if text.startswith(".") else text)


@pytest.mark.parametrize(
    "source",
    [*re.findall(r"(?s)```python\n(.*?)```", PAGE), *expressions()],
    ids=lambda source: source.removeprefix(NAMES)[:30],
)
def test_an_example_has_values(demo, source):
    async def run(parts):
        script = (await parts[Scripts].compile("owner", source=source)).script
        assert not script.warnings
        instrument = (await parts[Symbols].resolve("BTCUSDT", "owner")).instrument
        loaded = await parts[Loader].load("owner", script.needs, instrument, STEP, Window(100))
        return await parts[Loader].values(loaded, script.nodes())

    assert all(np.isfinite(values).any() for values in demo.run(run))


def test_the_page_states_each_limit_and_stays_short():
    stated = re.findall(r"\d[\d,]*", PAGE.partition("## Limits")[2])
    held = {name: value for name, value in vars(limits).items() if name.isupper()}
    held["MEMORY_BYTES"] >>= 20
    assert [int(each.replace(",", "")) for each in stated] == list(held.values())
    assert len(PAGE) < 7000
