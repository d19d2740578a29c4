"""What traders mean by a bare name."""

COINS = {
    "BTC": "Bitcoin",
    "ETH": "Ethereum",
    "SOL": "Solana",
    "XRP": "XRP",
    "BNB": "BNB",
    "DOGE": "Dogecoin",
    "ADA": "Cardano",
    "TRX": "Tron",
    "LINK": "Chainlink",
    "AVAX": "Avalanche",
    "HYPE": "Hyperliquid",
    "SUI": "Sui",
    "XLM": "Stellar",
    "BCH": "Bitcoin Cash",
    "LTC": "Litecoin",
    "TON": "Toncoin",
    "DOT": "Polkadot",
    "HBAR": "Hedera",
    "SHIB": "Shiba Inu",
    "PEPE": "Pepe",
    "UNI": "Uniswap",
    "AAVE": "Aave",
    "NEAR": "NEAR Protocol",
    "APT": "Aptos",
    "ARB": "Arbitrum",
    "OP": "Optimism",
    "ATOM": "Cosmos",
    "ETC": "Ethereum Classic",
    "XMR": "Monero",
    "ZEC": "Zcash",
    "FIL": "Filecoin",
    "ICP": "Internet Computer",
    "INJ": "Injective",
    "TAO": "Bittensor",
    "ENA": "Ethena",
    "BONK": "Bonk",
    "WIF": "dogwifhat",
    "PAXG": "PAX Gold",
}
"""Largest first. These names mean the coin, even where a stock or a fund has the same ticker."""

COIN_BY_NAME = {name.upper().replace(" ", ""): coin for coin, name in COINS.items()}
DOLLARS = ("USDT", "USD", "USDC")
CURRENCIES = frozenset(
    [
        "USD",
        "EUR",
        "JPY",
        "GBP",
        "CHF",
        "AUD",
        "NZD",
        "CAD",
        "CNY",
        "CNH",
        "HKD",
        "SGD",
        "SEK",
        "NOK",
        "DKK",
        "PLN",
        "CZK",
        "HUF",
        "TRY",
        "ZAR",
        "MXN",
        "BRL",
        "INR",
        "KRW",
        "TWD",
        "THB",
        "ILS",
    ]
)
QUOTES = (*DOLLARS, "FDUSD", "BTC", "ETH", "BNB", "EUR", "GBP", "TRY", "BRL", "JPY")

INDICES = {
    "SPX": "^GSPC",
    "SP500": "^GSPC",
    "NDX": "^NDX",
    "DJI": "^DJI",
    "RUT": "^RUT",
    "VIX": "^VIX",
    "DXY": "DX-Y.NYB",
}

CHOICES = {
    "XAUUSD": "YAHOO:GC=F (gold futures) or BINANCE:PAXGUSDT (a gold token)",
    "XAGUSD": "YAHOO:SI=F (silver futures) or YAHOO:SLV (a silver fund)",
    "GOLD": "YAHOO:GC=F (gold futures), BINANCE:PAXGUSDT (a gold token) or YAHOO:GOLD (a stock)",
    "USOIL": "YAHOO:CL=F (WTI futures)",
    "UKOIL": "YAHOO:BZ=F (Brent futures)",
}
"""Names with no one right answer here, and what comes closest."""
