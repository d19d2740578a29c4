"""Each source's order flow, by the source's name."""

from typing import Any

from tapeline.sources.flow.binance import BinancePerpetualFlow, BinanceSpotFlow
from tapeline.sources.flow.bybit import BybitFlow
from tapeline.sources.flow.flow import Flow
from tapeline.sources.flow.hyperliquid import HyperliquidFlow
from tapeline.sources.flow.okx import OkxFlow
from tapeline.sources.flow.simulated import SimulatedFlow
from tapeline.sources.flow.spot import CoinbaseFlow, KrakenFlow

FLOWS: dict[str, type[Flow[Any]]] = {
    "binance-spot": BinanceSpotFlow,
    "binance-usdm": BinancePerpetualFlow,
    "bybit-spot": BybitFlow,
    "bybit-linear": BybitFlow,
    "okx-spot": OkxFlow,
    "okx-swap": OkxFlow,
    "hyperliquid": HyperliquidFlow,
    "coinbase": CoinbaseFlow,
    "kraken": KrakenFlow,
    "sim": SimulatedFlow,
}
