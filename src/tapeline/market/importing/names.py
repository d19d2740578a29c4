"""What a header calls each column, in the languages that exports come in."""

import re
import unicodedata
from collections.abc import Sequence

# For each role, groups of names in falling order of preference.
_NAMES = {
    "time": [
        "opentime timeopen opendate starttime timeperiodstart periodstart",
        "unix unixtimestamp unixtime epoch",
        "datetime timestamp ts tsevent snappedat",
        "date day tradedate tradingdate data datum fecha tarih дата 日期 日付",
        "time t zeit 时间",
    ],
    "close_time": ["closetime timeclose endtime timeperiodend"],
    "clock": ["time hour hora heure ora zeit uhrzeit czas время 时间"],
    "open": [
        "open o opening first abertura apertura ouverture ouv eroffnung eroffnungskurs erster "
        "otwarcie acilis откр открытие 开盘 开盘价 始値"
    ],
    "high": [
        "high h max maximum maxima maximo massimo haut plushaut hoch hochstkurs najwyzszy yuksek "
        "макс максимум 最高 最高价 高値"
    ],
    "low": [
        "low l min minimum minima minimo bas plusbas tief tiefstkurs najnizszy dusuk мин минимум "
        "最低 最低价 安値"
    ],
    "close": [
        "close c closing closelast fechamento cierre chiusura cloture schluss schlusskurs "
        "zamkniecie kapanis закрытие 收盘 收盘价 終値",
        "last ultimo dernier zuletzt ostatnio simdi settle",
        "price kurs цена",
        "adjclose adjustedclose",
    ],
    "volume": [
        "volume vol v basevolume volumefrom volumetraded totalvolume realvolume volumen wolumen "
        "hacim объем 成交量 出来高",
        "tickvol tickvolume",
    ],
    "buy_volume": ["buyvolume takerbuyvolume takerbuybaseassetvolume takerbuybasevolume"],
    "quote_volume": ["quotevolume quoteassetvolume volumeto"],
    "trades": ["trades count tradecount numberoftrades nooftrades numtrades tradescount"],
}
# What is added to a name without changing what it names: `1. open`, `Open Price`, `Time (UTC)`.
_QUALIFIERS = re.compile(r"^\d+[a-z]?\. |\(.*\)|\[.*]|\b(?:price|utc|gmt|local|ms|usd|bid)\b")
_VOLUME_IN = re.compile(r"volume[ _]([a-z0-9]{2,10})")


def candidates(header: Sequence[str]) -> dict[str, list[list[int]]]:
    """For each role, the columns that could have it, grouped from the likeliest on."""
    spellings = [_spellings(name) for name in header]
    found = {
        role: [
            columns
            for names in map(_folded_names, groups)
            # A name as it stands goes before one that had to be shortened.
            for form in (0, 1)
            if (columns := [i for i, each in enumerate(spellings) if each[form] in names])
        ]
        for role, groups in _NAMES.items()
    }
    # `Volume BTC` and `Volume USDT` come as a pair, in either order. `Volume MA` is neither.
    units = {i: m[1] for i, name in enumerate(header) if (m := _VOLUME_IN.fullmatch(_fold(name)))}
    if not found["volume"] and len(units) == 2:
        base, quote = sorted(units, key=lambda i: units[i].startswith(("usd", "eur")))
        found |= {"volume": [[base]], "quote_volume": [[quote]]}
    return {role: groups for role, groups in found.items() if groups}


def stated_zone(name: str) -> bool:
    """Whether a time column's name says that it is UTC."""
    return bool(re.search(r"(?<![a-z])(utc|gmt)(?![a-z]|\s*[+-])", name.lower()))


def _fold(text: str) -> str:
    decomposed = unicodedata.normalize("NFKD", text.strip().casefold().replace("ı", "i"))
    return "".join(char for char in decomposed if not unicodedata.combining(char))


def _folded_names(group: str) -> list[str]:
    return _fold(group).split()


def _spellings(name: str) -> tuple[str, str]:
    words = _fold(name[:100]).replace("_", " ")
    return re.sub(r"\W", "", words), re.sub(r"\W", "", _QUALIFIERS.sub("", words))
