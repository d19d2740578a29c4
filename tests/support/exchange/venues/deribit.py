"""Deribit's option chain and DVOL. Open interest grows by the minute, so that records differ."""

import math

from tapeline.core.times import DAY_MS, HOUR_MS, MINUTE_MS, to_datetime
from tests.support.bars import ms
from tests.support.exchange.replies import Reply

INDEX = {"BTC": 80_000, "ETH": 2_000}
EXPIRIES = ("2025-03-07", "2025-03-28", "2025-04-25", "2025-06-27")
DVOL_PAGE = 400


def options(asset, now_ms):
    growth, rows = 1 + now_ms % DAY_MS // MINUTE_MS / 1000, []
    for place, day in enumerate(EXPIRIES):
        expiry = to_datetime(ms(day) + 8 * HOUR_MS)
        for step in range(-12, 13):
            for side, peak in (("C", 3 + place), ("P", -2 - 2 * place)):
                strike = round(INDEX[asset] * (1 + step / 40))
                name = f"{asset}-{expiry.day}{expiry:%b%y}-{strike}-{side}".upper()
                held = 0 if step == 12 else round(growth * 900 / (3 + abs(step - peak)), 1)
                rows.append(
                    {
                        "instrument_name": name,
                        "open_interest": held * (1 + (side == "C")),
                        "volume": abs(step) + place,
                        "mark_iv": 50 + 2 * place - step / 2 + step**2 / 20,
                        "mark_price": 0.02,
                        "bid_price": None if step == 12 else 0.019,
                        "ask_price": 0.021,
                        "underlying_price": INDEX[asset] * (1.001 + place / 200),
                        "estimated_delivery_price": INDEX[asset],
                    }
                )
    return rows[::-1]


def book_summary(exchange, request):
    if request.query["currency"] not in INDEX:
        return Reply({"error": {"code": -32602, "message": "Invalid params"}}, 400)
    return {"jsonrpc": "2.0", "result": options(request.query["currency"], exchange.clock.now_ms())}


def dvol_at(time_ms):
    return round(55 + 8 * math.sin(time_ms / HOUR_MS / 7), 2)


def dvol_candle(time_ms, step_ms):
    opens, closes = dvol_at(time_ms), dvol_at(time_ms + step_ms)
    return [time_ms, opens, max(opens, closes) + 1, min(opens, closes) - 1, closes]


def dvol(exchange, request):
    query = request.query
    step_ms = DAY_MS if query["resolution"] == "1D" else int(query["resolution"]) * 1000
    start_ms = int(query["start_timestamp"]) // step_ms * step_ms
    times = range(start_ms, min(int(query["end_timestamp"]), exchange.clock.now_ms()) + 1, step_ms)
    continuation = times[-DVOL_PAGE - 1] if len(times) > DVOL_PAGE else None
    candles = [dvol_candle(time_ms, step_ms) for time_ms in times[-DVOL_PAGE:]]
    return {"jsonrpc": "2.0", "result": {"data": candles, "continuation": continuation}}


ROUTES = {
    "www.deribit.com/api/v2/public/get_book_summary_by_currency": book_summary,
    "www.deribit.com/api/v2/public/get_volatility_index_data": dvol,
}
