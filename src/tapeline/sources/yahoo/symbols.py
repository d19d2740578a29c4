"""Yahoo's spellings, and what its description of a symbol means to us."""

import re
from collections.abc import Mapping
from typing import Any
from zoneinfo import ZoneInfo

from tapeline.core.instrument import Instrument, Kind
from tapeline.core.times import DAY_MS, SECOND_MS

_TICKER = re.compile(r"\^?[A-Z0-9][A-Z0-9.=&_/ -]{0,31}")
_SHARE_CLASS = re.compile(r"([A-Z0-9]+)[./ ]([A-Z])(\.[A-Z]{1,2})?")
_ONE_LETTER_EXCHANGES = (".F", ".L", ".T", ".V")

_KINDS: dict[str, Kind] = {
    "EQUITY": "stock",
    "ETF": "fund",
    "MUTUALFUND": "fund",
    "MONEYMARKET": "fund",
    "INDEX": "index",
    "CURRENCY": "fx",
    "FUTURE": "future",
    "CRYPTOCURRENCY": "spot",
}
# Yahoo marks pence and cents by letter case, which callers ignore.
_SUBUNITS = {"GBp": "GBX", "ZAc": "ZAC"}
_CALENDARS = {
    code: calendar
    for calendar, codes in {
        "XNYS": "NYQ NMS NGM NCM NAS ASE PCX BTS PNK OQB OQX OEM OID SNP DJI NIM NYS",
        "CMES": "CME CBT CMX NYM",
        "IEPA": "NYB",
        "XTSE": "TOR VAN CNQ NEO",
        "XMEX": "MEX",
        "BVMF": "SAO",
        "XLON": "LSE IOB FGI",
        "XDUB": "ISE",
        "XETR": "GER",
        "XPAR": "PAR",
        "XAMS": "AMS",
        "XBRU": "BRU",
        "XLIS": "LIS",
        "XMAD": "MCE",
        "XMIL": "MIL",
        "XSWX": "EBS",
        "XWBO": "VIE",
        "XSTO": "STO",
        "XCSE": "CPH",
        "XHEL": "HEL",
        "XOSL": "OSL",
        "XWAR": "WSE",
        "XIST": "IST",
        "XTAE": "TLV",
        "XSAU": "SAU",
        "XJSE": "JNB",
        "XBOM": "BSE NSI",
        "XSES": "SES",
        "XKLS": "KLS",
        "XIDX": "JKT",
        "XBKK": "SET",
        "XHKG": "HKG",
        "XSHG": "SHH SHZ",
        "XTAI": "TAI TWO",
        "XKRX": "KSC KOE",
        "XTKS": "JPX OSA",
        "XASX": "ASX",
        "XNZE": "NZE",
    }.items()
    for code in codes.split()
}


def spellings(ticker: str) -> list[str]:
    """What Yahoo may call a ticker, likeliest first. It writes a share class after a dash."""
    ticker = ticker.strip().upper()
    if not _TICKER.fullmatch(ticker):
        return []
    if not (parts := _SHARE_CLASS.fullmatch(ticker)):
        return [] if re.search("[/ ]", ticker) else [ticker]
    dashed = f"{parts[1]}-{parts[2]}{parts[3] or ''}"
    return [ticker, dashed] if not parts[3] and ticker.endswith(_ONE_LETTER_EXCHANGES) else [dashed]


def instrument_of(meta: Mapping[str, Any]) -> Instrument | None:
    """None for what has no bars of use: options, and the husks of delisted symbols."""
    symbol, kind = meta["symbol"], _KINDS.get(meta["instrumentType"])
    if kind is None or meta["exchangeName"] == "YHD":
        return None
    is_share = kind in ("stock", "fund")
    first_s = meta.get("firstTradeDate")
    return Instrument(
        id=f"YAHOO:{symbol.upper()}",
        source="yahoo",
        native=symbol,
        kind=kind,
        asset=_asset(symbol, kind),
        quote=_SUBUNITS.get(meta["currency"], meta["currency"]),
        name=meta.get("longName") or meta.get("shortName"),
        tick=1 / 10 ** meta["priceHint"] if "priceHint" in meta else None,
        lot=1.0 if is_share else None,
        calendar_name=_calendar_name(meta, kind),
        adjustment="splits" if is_share else "none",
        listed_ms=None if first_s is None else first_s * SECOND_MS // DAY_MS * DAY_MS,
    )


def is_priced_overnight(instrument: Instrument) -> bool:
    """US mutual funds, whose five letters end in X, and others, which have Morningstar's ids."""
    return instrument.kind == "fund" and bool(re.fullmatch(r"[A-Z]{4}X|0P.+", instrument.native))


def _asset(symbol: str, kind: Kind) -> str:
    if kind == "fx":
        return symbol[:3] if len(symbol) == len("EURUSD=X") else "USD"  # JPY=X is USD/JPY
    if kind == "spot":
        return symbol.rpartition("-")[0]
    return symbol.removeprefix("^").removesuffix("=F")


def _calendar_name(meta: Mapping[str, Any], kind: Kind) -> str:
    if kind == "spot":
        return "24/7"
    zone = ZoneInfo(meta["exchangeTimezoneName"]).key
    usual = "XNYS" if zone == "America/New_York" and kind != "future" else f"24/5 {zone}"
    return _CALENDARS.get(meta["exchangeName"], usual)
