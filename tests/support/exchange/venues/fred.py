"""FRED's CSV download. Daily series skip weekends, and are blank on Christmas Day."""

from tapeline.core.times import DAY_MS, to_datetime
from tests.support.exchange.daily import date, days

WEEKLY = ("WALCL", "WTREGEN", "NFCI", "ICSA", "MORTGAGE30US")
MONTHLY = "M2SL FEDFUNDS CPIAUCSL CPILFESL PCEPI PCEPILFE PPIACO UNRATE PAYEMS INDPRO RSAFS UMCSENT"


def observations(exchange, series):
    if series in exchange.data:
        return days(exchange, series)
    if series in (*MONTHLY.split(), "GDPC1"):
        return {d: v for d, v in days(exchange, series, 45 * DAY_MS).items() if date(d)[8:] == "01"}
    weekdays = (2,) if series in WEEKLY else range(5)
    rows = days(exchange, series, DAY_MS)
    return {day: each for day, each in rows.items() if to_datetime(day).weekday() in weekdays}


def download(exchange, request):
    series, since = request.query["id"], request.query.get("cosd", "")
    lines = [
        f"{date(day)},{'' if date(day).endswith('12-25') and series not in WEEKLY else each}"
        for day, each in observations(exchange, series).items()
        if date(day) >= since
    ]
    return "\n".join([f"observation_date,{series}", *lines, ""])


ROUTES = {"fred.stlouisfed.org/graph/fredgraph.csv": download}
