# /// script
# dependencies = ["mcp-ccxt"]
# ///
"""PyPI's mcp-ccxt over stdio, with Binance at the relay whose URL is the argument."""

import sys

import ccxt.async_support as ccxt
from mcp_ccxt import server
from mcp_ccxt.config import ExchangeAccount, ServerConfig


class Relayed(ccxt.binance):
    async def fetch(self, url, *rest):
        return await super().fetch(url.replace("https:/", sys.argv[1], 1), *rest)


ccxt.binance = Relayed
server.load_accounts = lambda _: [
    ExchangeAccount(name="binance", exchange_id="binance", sandbox=False)
]
server.create_server(ServerConfig(config_file="unused")).run(show_banner=False)
