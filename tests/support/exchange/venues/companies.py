"""SEC EDGAR's company facts, Yahoo's earnings calendar, and the lists of index members."""

from tests.support.bars import ms
from tests.support.exchange.daily import date, value
from tests.support.exchange.replies import FAULTS, Reply

IBIT, FBTC = 1980994, 1852317
QUARTERS = {"2024-06-30": "2024-08-08", "2024-09-30": "2024-11-07", "2024-12-31": "2025-02-20"}
"""Each balance-sheet day, and when it was filed."""
CRUMB = "a/crumb"


def coins_held(cik, end):
    return (300_000 if cik == IBIT else cik % 10_000) + 1000 * list(QUARTERS).index(end)


def company_facts(exchange, request):
    """Each report repeats the quarter before it. Only IBIT tags its coins, and FBTC no shares."""
    if "@" not in request.headers.get("User-Agent", ""):
        return FAULTS["firewall"](0)
    cik = int(request.address.rpartition("CIK")[2].removesuffix(".json"))
    reports = [end for end, filed in QUARTERS.items() if filed < date(exchange.clock.now_ms())]

    def concept(unit, figure):
        facts = [
            {
                "end": end,
                "val": figure(end),
                "accn": f"0000950170-{QUARTERS[report][2:4]}-{1000 + place:06}",
                "form": "10-K" if report.endswith("12-31") else "10-Q",
                "filed": QUARTERS[report],
            }
            for place, report in enumerate(reports)
            for end in reports[max(0, place - 1) : place + 1]
        ]
        return {"label": "", "units": {unit: facts}}

    def net_assets(end):
        return coins_held(cik, end) * value("btc/PriceUSD", ms(end))

    tags = {
        "FairValueNetAssetLiability" if cik == IBIT else "AssetsNet": concept("USD", net_assets),
        "NetAssetValuePerShare": concept("USD/shares", lambda end: net_assets(end) / 5e6),
    }
    if cik != FBTC:
        tags["SharesOutstanding"] = concept("shares", lambda _: 5e6)
    if cik == IBIT:
        tags["InvestmentOwnedBalanceContracts"] = concept("Bitcoin", lambda e: coins_held(cik, e))
    return {"cik": cik, "facts": {"dei": {}, "us-gaap": tags}}


def calendar(exchange, request):
    if request.query.get("crumb") != CRUMB:
        return Reply({"finance": {"error": {"code": "Unauthorized"}}}, 401)
    dates = [ms(text) // 1000 for text in exchange.data.get("earnings", ["2025-05-01T20:30"])]
    earnings = {"earningsDate": dates, "isEarningsDateEstimate": False}
    return {"quoteSummary": {"result": [{"calendarEvents": {"earnings": earnings}}], "error": None}}


def constituents(exchange, request):
    """Each month's list has one member of its own."""
    *_, year, month, name = request.address.split("/")
    if f"{year}-{month}" > exchange.data.get("newest_list", date(exchange.clock.now_ms())[:7]):
        return Reply("<html>404</html>", 404)
    others = [f"S{number}" for number in range(500 if "sp500" in name else 98)]
    symbols = ["AAPL", "BRK.B", f"M{year}{month}", *others]
    return "\n".join(["Symbol,Name", *(f'{symbol},"A company, Inc."' for symbol in symbols)])


ROUTES = {
    "data.sec.gov/api/xbrl/companyfacts/CIK*.json": company_facts,
    "query1.finance.yahoo.com/v1/test/getcrumb": lambda _exchange, _request: CRUMB,
    "query2.finance.yahoo.com/v10/finance/quoteSummary/*": calendar,
    "yfiua.github.io/index-constituents/*/constituents-*.csv": constituents,
}
