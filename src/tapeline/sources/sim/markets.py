"""The simulated instruments. Their names are familiar; their prices are made up."""

from typing import NamedTuple

from tapeline.core.instrument import Instrument, Kind

LISTED_MS = 1_514_764_800_000  # 2018-01-01


class Profile(NamedTuple):
    name: str
    price: float
    """The level that it wanders around."""
    price_decimals: int
    volume_decimals: int
    daily_swing: float
    daily_turnover: float


COINS = {
    "BTC": Profile("Bitcoin", 65_000, 2, 5, 0.026, 1.8e9),
    "ETH": Profile("Ether", 2_800, 2, 4, 0.034, 1.1e9),
    "SOL": Profile("Solana", 140, 2, 3, 0.042, 5e8),
    "BNB": Profile("BNB", 560, 2, 3, 0.028, 2e8),
    "XRP": Profile("XRP", 1.4, 4, 1, 0.040, 3e8),
    "DOGE": Profile("Dogecoin", 0.16, 5, 0, 0.048, 2e8),
    "ADA": Profile("Cardano", 0.55, 4, 1, 0.042, 8e7),
    "AVAX": Profile("Avalanche", 28, 3, 2, 0.046, 6e7),
    "LINK": Profile("Chainlink", 15, 3, 2, 0.044, 6e7),
    "LTC": Profile("Litecoin", 85, 2, 3, 0.036, 5e7),
    "DOT": Profile("Polkadot", 5.5, 3, 2, 0.042, 3e7),
    "PEPE": Profile("Pepe", 0.000009, 8, 0, 0.055, 1.5e8),
}
STOCKS = {
    "AAPL": Profile("Apple", 210, 2, 0, 0.016, 1.1e10),
    "MSFT": Profile("Microsoft", 420, 2, 0, 0.015, 9e9),
    "NVDA": Profile("Nvidia", 130, 2, 0, 0.028, 2.5e10),
    "TSLA": Profile("Tesla", 260, 2, 0, 0.034, 2.2e10),
    "SPY": Profile("S&P 500 fund", 560, 2, 0, 0.010, 3e10),
}
PROFILES = COINS | STOCKS


def listing() -> list[Instrument]:
    return [
        *(_instrument(f"{coin}USDT", coin, "spot") for coin in COINS),
        *(_instrument(f"{coin}USDT.P", coin, "perpetual") for coin in COINS),
        *(_instrument(stock, stock, "fund" if stock == "SPY" else "stock") for stock in STOCKS),
    ]


def _instrument(ticker: str, asset: str, kind: Kind) -> Instrument:
    profile, is_coin = PROFILES[asset], asset in COINS
    return Instrument(
        id=f"SIM:{ticker}",
        source="sim",
        native=ticker,
        kind=kind,
        asset=asset,
        quote="USDT" if is_coin else "USD",
        name=f"{profile.name} (simulated)",
        tick=1 / 10**profile.price_decimals,
        lot=1 / 10**profile.volume_decimals,
        calendar_name="24/7" if is_coin else "XNYS",
        order_flow=is_coin,
        listed_ms=LISTED_MS,
    )
