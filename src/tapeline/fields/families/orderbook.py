"""How much rests in the order books near the price. Its history is what the recorder keeps."""

import numpy as np

from tapeline.core.clock import Clock
from tapeline.core.instrument import Instrument
from tapeline.core.parts import Parts
from tapeline.core.series import Floats, Series
from tapeline.core.table import Table
from tapeline.fields.buckets import last_per_bucket, ratio, recorded_readings
from tapeline.fields.field import STEPS, Query, Reading, declare
from tapeline.fields.recorder import recording
from tapeline.fields.venues.lineup import Held, ask_markets, in_usd, line_up
from tapeline.fields.venues.open_interest import market_named
from tapeline.market.flow import FlowReader
from tapeline.market.venues import Answers

_BANDS_PCT = (0.25, 0.5, 0.75, 1, 2, 3, 5, 10)
_SIDES = ("bids", "asks")
_SCRIPT_BANDS = {"imbalance_ratio": 1, "imbalance_25bps_ratio": 0.25, "imbalance_5pct_ratio": 5}


def _market_ids(instrument: Instrument) -> list[str]:
    return [instrument.id] if instrument.kind in ("spot", "perpetual") else []


@recording(targets_of=_market_ids, max_targets=40)
async def book_depth(parts: Parts, target: str) -> Series:
    """Each side's quantity and value within each band around the mid, and how far both reach."""
    book = await parts[FlowReader].book(await market_named(parts, target))
    # Before a market opens, its bids may lie above its asks.
    if not len(book.bids) or not len(book.asks) or book.bids[0, 0] > book.asks[0, 0]:
        return Series.empty()
    mid = (book.bids[0, 0] + book.asks[0, 0]) / 2
    cells = {"reach_pct": 100 * min(mid - book.bids[-1, 0], book.asks[-1, 0] - mid) / mid}
    for side, levels in zip(_SIDES, book, strict=True):
        away_pct = 100 * np.abs(levels[:, 0] / mid - 1)
        for band in _BANDS_PCT:
            price, quantity = levels[away_pct <= band + 1e-9].T
            cells |= {f"{side}_quantity_{band}": quantity.sum(), f"{side}_{band}": price @ quantity}
    times = np.array([parts[Clock].now_ms()])
    return Series(times, times, {name: np.array([cell]) for name, cell in cells.items()})


@declare(
    family="microstructure",
    contents="depth within 0.25-10% of mid",
    route="/v1/orderbook",
    target="symbol",
    counts="buckets",
    has_history=True,
    timeframes=STEPS,
    takes=("market",),
    script_columns=tuple(_SCRIPT_BANDS),
    more_columns="sample_count ranges",
)
async def orderbook(query: Query) -> Reading:
    async def buckets(market: Instrument) -> Held:
        found = await recorded_readings(query, book_depth, market.id)
        rows = last_per_bucket(found.rows, query.interval).between(query.start_ms, query.end_ms)
        return Held(rows, found.failure, said=found.provenance())

    answers = await ask_markets(query, query.options["market"], buckets)
    closed = {m: h._replace(rows=h.rows.known_at(query.at_ms)) for m, h in answers.given.items()}
    has_closed = any(len(held.rows) for held in closed.values())
    if query.mode in ("history", "script") or (query.mode == "latest" and has_closed):
        answers = Answers(closed, answers.failed)
    lineup = line_up(query, answers, query.interval.ms)
    reaches = np.array([held.rows["reach_pct"] for held in lineup.markets.values()])
    bands: dict[float, dict[str, Floats]] = {}
    for band in _BANDS_PCT:
        known = np.where(reaches.max(axis=0) >= band, 1.0, np.nan)
        bids, asks = (known * lineup.total(f"{s}_{band}", is_quantity=False) for s in _SIDES)
        bands[band] = {
            "range_pct": np.full(len(lineup), float(band)),
            **{f"{s}_quantity": known * lineup.total(f"{s}_quantity_{band}") for s in _SIDES},
            "bids_usd": in_usd(lineup.unit, bids),
            "asks_usd": in_usd(lineup.unit, asks),
            "imbalance_ratio": ratio(bids - asks, bids + asks),
        }
    columns = {name: bands[band]["imbalance_ratio"] for name, band in _SCRIPT_BANDS.items()}
    counts = np.min([held.rows["sample_count"] for held in lineup.markets.values()], axis=0)
    reading = lineup.reading(query, columns | {"sample_count": counts})
    reading.hidden = tuple(_SCRIPT_BANDS)
    if query.mode != "script":
        # A book that ends inside a band counts as far as it goes, so the band is then a floor.
        tables = [
            Table(each | {"is_partial": reaches.min(axis=0) < b}) for b, each in bands.items()
        ]
        ranges = list(zip(*(table.to_json() for table in tables), strict=True))
        reading.other_columns = {"ranges": ranges, **reading.other_columns}
    return reading
