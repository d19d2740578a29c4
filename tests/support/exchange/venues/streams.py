"""Each venue's stream. Any channel can be subscribed to, and fed by `exchange.live.publish`."""

from tapeline.core.times import to_datetime
from tests.support.exchange.live import Session
from tests.support.exchange.markets import decimal, rows
from tests.support.exchange.venues.hyperliquid import coin
from tests.support.exchange.venues.okx import inst_id


def stamp(time_ms):
    return f"{to_datetime(time_ms):%Y-%m-%dT%H:%M:%S.%f}Z"


class ClosingSession(Session):
    """A venue with a socket for spot and one for perpetuals, which marks closed bars."""

    columns: tuple

    def carries(self, market):
        address = self.websocket.request.address
        is_perpetual = address.startswith("fstream") or address.endswith("linear")
        return super().carries(market) and market.perpetual == is_perpetual

    def closed_bars(self, since_ms, now_ms):
        markets = {
            one.pair: one for one in list(self.exchange.markets.values()) if self.carries(one)
        }
        for pair, word in filter(None, map(self.kline_of, self.channels)):
            bars = markets[pair].bars(word, now_ms)
            closed = bars.known_at(now_ms).last(1)
            if len(closed) and closed.available[0] > since_ms:
                yield self.kline_frame(pair, word, rows(closed, *self.columns)[0], closed=True)
            if len(bars) and bars.available[-1] > now_ms:
                yield self.kline_frame(pair, word, rows(bars, *self.columns)[-1], closed=False)


class Binance(ClosingSession):
    venue = "BINANCE"
    columns = ("open", "high", "low", "close", "volume", "quote_volume", "trades", "buy_volume")

    def trade_channel(self, market):
        return f"{market.pair.lower()}@aggTrade"

    def trade_frame(self, market, price, time_ms):
        about = {"e": "aggTrade", "E": time_ms + 1, "s": market.pair, "a": len(market.trades)}
        return about | {"p": decimal(price), "q": "1.0", "f": 1, "l": 1, "T": time_ms, "m": False}

    def answers(self, message):
        self.change(message["params"], message["method"] == "SUBSCRIBE")
        return [{"result": None, "id": message["id"]}]

    def kline_of(self, channel):
        pair, _, word = channel.partition("@kline_")
        return word and (pair.upper(), word)

    def kline_frame(self, pair, word, row, *, closed):
        kline = dict(zip("tohlcvqnV", row, strict=True)) | {"s": pair, "i": word, "x": closed}
        return {"e": "kline", "s": pair, "k": kline | {"n": int(float(kline["n"]))}}


class Bybit(ClosingSession):
    venue = "BYBIT"
    columns = ("open", "high", "low", "close", "volume", "quote_volume")

    def trade_channel(self, market):
        return f"publicTrade.{market.pair}"

    def trade_frame(self, market, price, time_ms):
        trade = {"T": time_ms, "s": market.pair, "S": "Buy", "v": "1", "p": decimal(price)}
        return {"topic": self.trade_channel(market), "type": "snapshot", "data": [trade]}

    def answers(self, message):
        channels = message.get("args", [])
        delisted = [one for one in list(self.exchange.markets.values()) if not one.active]
        is_good = len(channels) <= 10 and not {*map(self.trade_channel, delisted)} & {*channels}
        if is_good:
            self.change(channels, message["op"] == "subscribe")
        return [{"success": is_good, "op": message["op"], "req_id": message.get("req_id", "")}]

    def kline_of(self, channel):
        kind, *named = channel.split(".")
        return kind == "kline" and named[::-1]

    def kline_frame(self, pair, word, row, *, closed):
        kline = dict(zip(("start", *self.columns[:-1], "turnover"), row, strict=True))
        return {"topic": f"kline.{word}.{pair}", "data": [kline | {"confirm": closed}]}


class Okx(Session):
    """Its channels are named `channel:instId` or `channel:instType` here."""

    venue = "OKX"

    def trade_channel(self, market):
        return f"trades:{inst_id(market)}"

    def trade_frame(self, market, price, time_ms):
        trade = {"instId": inst_id(market), "px": decimal(price), "sz": "1", "ts": str(time_ms)}
        return {"arg": {"channel": "trades", "instId": inst_id(market)}, "data": [trade]}

    def answers(self, message):
        if message == "ping":
            return ["pong"]
        names = [":".join(each.values()) for each in message["args"]]
        self.change(names, message["op"] == "subscribe")
        return [{"event": message["op"], "arg": each} for each in message["args"]]


class Coinbase(Session):
    venue = "COINBASE"

    def trade_channel(self, market):
        return f"{market.base}-{market.quote}"

    def trade_frame(self, market, price, time_ms):
        about = {"type": "match", "product_id": self.trade_channel(market), "size": "1"}
        return about | {
            "price": decimal(price),
            "time": stamp(time_ms),
            "trade_id": len(market.trades),
        }

    def answers(self, message):
        self.change(message["product_ids"], message["type"] == "subscribe")
        channels = [{"name": "matches", "product_ids": sorted(self.channels)}]
        yield {"type": "subscriptions", "channels": channels}
        for market in self.exchange.listed(self.venue):
            if self.trade_channel(market) in message["product_ids"] and market.trades:
                yield self.trade_frame(market, *market.trades[-1][::-1]) | {"type": "last_match"}


class Kraken(Session):
    venue = "KRAKEN"

    def trade_channel(self, market):
        return f"{market.base}/{market.quote}"

    def trade_frame(self, market, price, time_ms):
        trade = {"symbol": self.trade_channel(market), "price": price, "timestamp": stamp(time_ms)}
        return {"channel": "trade", "type": "update", "data": [trade]}

    def answers(self, message):
        if message["method"] == "ping":
            return [{"method": "pong"}]
        symbols = message["params"]["symbol"]
        self.change(symbols, message["method"] == "subscribe")
        granted = {"method": message["method"], "success": True}
        return [granted | {"result": {"channel": "trade", "symbol": each}} for each in symbols]


class Hyperliquid(Session):
    venue = "HYPERLIQUID"

    def trade_channel(self, market):
        return f"trades:{coin(market)}"

    def trade_frame(self, market, price, time_ms):
        return self._trades(market, [(time_ms, price)])

    def answers(self, message):
        if message["method"] == "ping":
            yield {"channel": "pong"}
            return
        channel = ":".join(message["subscription"].values())
        self.change([channel], message["method"] == "subscribe")
        yield {"channel": "subscriptionResponse", "data": message}
        for market in self.exchange.listed(self.venue):
            if self.trade_channel(market) == channel and channel in self.channels:
                yield self._trades(market, market.trades[-30:])

    def _trades(self, market, trades):
        data = [{"coin": coin(market), "px": decimal(px), "time": time} for time, px in trades]
        return {"channel": "trades", "data": data}


SOCKETS = {
    "data-stream.binance.vision/ws": Binance.handler(),
    "fstream.binance.com/market/ws": Binance.handler(),
    "stream.bybit.com/v5/public/*": Bybit.handler(),
    "ws.okx.com*/ws/v5/public": Okx.handler(),
    "ws-feed.exchange.coinbase.com": Coinbase.handler(),
    "ws.kraken.com/v2": Kraken.handler(),
    "api.hyperliquid.xyz/ws": Hyperliquid.handler(),
}
