"""Each venue's stream of trades, and of closed bars where it marks them."""

from collections.abc import Sequence
from datetime import datetime
from types import MappingProxyType
from typing import Any

from msgspec.json import decode

from tapeline.core.instrument import Instrument
from tapeline.core.times import to_ms
from tapeline.sources.stream import (
    TRADES,
    ClosedBar,
    Event,
    Numbered,
    Stream,
    Subscribed,
    Topic,
    Trade,
    verb,
)


class BinanceStream(Stream):
    topics_per_request = 100
    request_gap_s = 0.3  # Five messages a second, pings and pongs among them.
    grants_by_id = True
    bar_layout = MappingProxyType(
        {"time": "t", "open": "o", "high": "h", "low": "l", "close": "c", "volume": "v"}
        | {"quote_volume": "q", "trades": "n", "buy_volume": "V"}
    )

    def request(self, topics: Sequence[Topic], subscribe: bool, request_id: int) -> Any:
        names = [
            f"{symbol.lower()}@{f'kline_{word}' if word else 'aggTrade'}" for symbol, word in topics
        ]
        return {"method": verb(subscribe).upper(), "params": names, "id": request_id}

    def events(self, frame: bytes) -> Sequence[Event]:
        said = decode(frame)
        kind = said.get("e")
        if kind == "aggTrade":
            return (Trade(said["s"], float(said["p"]), int(said["T"])),)
        if kind == "kline" and said["k"]["x"] is True:
            return (ClosedBar((said["s"], said["k"]["i"]), said["k"]),)
        return (Subscribed(request_id=said["id"]),) if "result" in said else ()


class BybitStream(Stream):
    ping = '{"op":"ping"}'
    topics_per_request = 10
    grants_by_id = True
    bar_layout = MappingProxyType(
        {name: name for name in ("open", "high", "low", "close", "volume")}
        | {"time": "start", "quote_volume": "turnover"}
    )

    def request(self, topics: Sequence[Topic], subscribe: bool, request_id: int) -> Any:
        names = [f"{f'kline.{word}' if word else 'publicTrade'}.{name}" for name, word in topics]
        return {"op": verb(subscribe), "args": names, "req_id": str(request_id)}

    def events(self, frame: bytes) -> Sequence[Event]:
        said = decode(frame)
        match said.get("topic", "").split("."):
            case ["publicTrade", symbol]:
                return [Trade(symbol, float(row["p"]), int(row["T"])) for row in said["data"]]
            case ["kline", word, symbol]:
                closed = [row for row in said["data"] if row["confirm"] is True]
                return [ClosedBar((symbol, word), row) for row in closed]
        is_granted = said.get("op") == "subscribe" and said["success"]
        return (Subscribed(request_id=int(said["req_id"])),) if is_granted else ()


class OkxStream(Stream):
    ping = "ping"
    topics_per_request = 100
    request_gap_s = 0.5
    replays = True

    def request(self, topics: Sequence[Topic], subscribe: bool, request_id: int) -> Any:
        channels = [{"channel": "trades", "instId": symbol} for symbol, _ in topics]
        return {"op": verb(subscribe), "args": channels}

    def events(self, frame: bytes) -> Sequence[Event]:
        said = {} if frame == b"pong" else decode(frame)
        if said.get("event") == "subscribe":
            return (Subscribed([(said["arg"]["instId"], TRADES)]),)
        rows = said.get("data", ())
        return [Trade(row["instId"], float(row["px"]), int(row["ts"])) for row in rows]


class CoinbaseStream(Stream):
    topics_per_request = 50
    request_gap_s = 0.3

    def request(self, topics: Sequence[Topic], subscribe: bool, request_id: int) -> Any:
        products = [symbol for symbol, _ in topics]
        return {"type": verb(subscribe), "product_ids": products, "channels": ["matches"]}

    def events(self, frame: bytes) -> Sequence[Event]:
        said = decode(frame)
        if said["type"] == "match":  # `last_match` is from before the subscription.
            trade = Trade(said["product_id"], float(said["price"]), _instant_ms(said["time"]))
            return Numbered(trade.symbol, int(said["trade_id"])), trade
        if said["type"] == "subscriptions":
            products = [symbol for each in said["channels"] for symbol in each["product_ids"]]
            return (Subscribed([(symbol, TRADES) for symbol in products]),)
        return ()


class KrakenStream(Stream):
    ping = '{"method":"ping"}'
    topics_per_request = 50

    def symbol(self, instrument: Instrument) -> str:
        quote = instrument.quote or ""
        return f"{instrument.ticker.removesuffix(quote)}/{quote}"

    def request(self, topics: Sequence[Topic], subscribe: bool, request_id: int) -> Any:
        symbols = [symbol for symbol, _ in topics]
        return {"method": verb(subscribe), "params": {"channel": "trade", "symbol": symbols}}

    def events(self, frame: bytes) -> Sequence[Event]:
        said = decode(frame)
        if said.get("channel") == "trade" and said["type"] == "update":
            return [
                Trade(row["symbol"], float(row["price"]), _instant_ms(row["timestamp"]))
                for row in said["data"]
            ]
        is_granted = said.get("method") == "subscribe" and said["success"]
        return (Subscribed([(said["result"]["symbol"], TRADES)]),) if is_granted else ()


class HyperliquidStream(Stream):
    ping = '{"method":"ping"}'
    topics_per_socket = 1000
    request_gap_s = 0.04  # 2,000 messages a minute
    replays = True

    def request(self, topics: Sequence[Topic], subscribe: bool, request_id: int) -> Any:
        return {"method": verb(subscribe), "subscription": {"type": "trades", "coin": topics[0][0]}}

    def events(self, frame: bytes) -> Sequence[Event]:
        if not frame.startswith(b"{"):  # It greets in plain text.
            return ()
        said = decode(frame)
        if said["channel"] == "trades":
            return [Trade(row["coin"], float(row["px"]), int(row["time"])) for row in said["data"]]
        if said["channel"] == "subscriptionResponse" and said["data"]["method"] == "subscribe":
            return (Subscribed([(said["data"]["subscription"]["coin"], TRADES)]),)
        return ()


def _instant_ms(text: str) -> int:
    return to_ms(datetime.fromisoformat(text))
