"""Each publisher's field by its definition, in plain Python, from the stand-ins' own numbers."""

import math
from itertools import pairwise
from statistics import NormalDist, correlation, fmean

import pytest

from tapeline.core.times import DAY_MS, HOUR_MS, iso, to_datetime
from tests.support.bars import ms, random_bars
from tests.support.exchange.daily import date, value
from tests.support.exchange.venues import coin_sites, companies, deribit, mempool

NOW = ms("2025-03-03T12:30")
TODAY = ms("2025-03-03")
BARS = {
    f"BINANCE:{coin}USDT": random_bars(200, "1d", start="2024-09-01", seed=seed, price=price)
    for seed, (coin, price) in enumerate({"BTC": 80_000, "ETH": 2500, "PAXG": 2800}.items())
}
DOLLAR_INDEX = random_bars(60, "1d", start="2025-01-06", seed=9)


def ago(days):
    return TODAY - days * DAY_MS


def mean(name, day, days):
    return fmean(value(name, day - back * DAY_MS) for back in range(days))


def close(coin, day):
    bars = BARS[f"BINANCE:{coin}USDT"]
    return float(bars["close"][bars.time.tolist().index(day)])


def change(now, before):
    return 100 * (now - before) / before


def roughly(wanted, is_rough=False):
    """Greeks, and what is interpolated by them, are expected from finite differences."""
    if isinstance(wanted, dict):
        words = ("delta", "gamma", "theta", "vega", "25d")
        return {k: roughly(v, any(word in k for word in words)) for k, v in wanted.items()}
    if isinstance(wanted, list):
        return list(map(roughly, wanted))
    return pytest.approx(wanted, rel=2e-5) if is_rough and wanted is not None else wanted


def band(number, *names_and_bounds):
    """`band(x, "low", 1, "mid", 2, "high")`: a bound belongs to the band below it."""
    names, bounds = names_and_bounds[::2], names_and_bounds[1::2]
    return names[sum(number > bound for bound in bounds)]


def fear_greed(day, name="fng"):
    label = coin_sites.mood(value(name, day)).lower().replace(" ", "_")
    return {"value": value(name, day), "label": label}


def altcoin_season(day):
    index = value("season", day)
    label = band(index, "bitcoin_season", 25, "neutral", 74, "altcoin_season")
    return {
        "value": index,
        "altcoin_market_cap_usd": index * 1e10,
        "year_low": None,
        "label": label,
    }


def market_index(name, day):
    now = value(name, day)
    return {"value": now, "change_24h_pct": change(now, value(name, day - DAY_MS))}


def tokenomics(day):
    price, supply = value("btc/PriceUSD", day), coin_sites.supply_on(day)
    return {
        "circulating_supply": supply,
        "max_supply": 21e6 if day == TODAY else None,
        "price_usd": price,
        "priced_at": iso(day),
        "market_cap_usd": supply * price,
        "fdv_usd": 21e6 * price if day == TODAY else None,
    }


def global_market(at):
    return {
        "market_cap_total_usd": coin_sites.total_cap_at(at),
        "volume_total_usd": 1e11,
        "btc_dominance_pct": 58.5,
        "eth_dominance_pct": 9.25,
        "others_dominance_pct": 32.25,
        "active_cryptocurrency_count": 17_000,
    }


def net_liquidity(day):
    wednesday = day - (to_datetime(day).weekday() - 2) % 7 * DAY_MS
    walcl, tga = value("WALCL", wednesday) * 1e6, value("WTREGEN", wednesday) * 1e6
    rrp = value("RRPONTSYD", day) * 1e9
    return {
        "net_liquidity_usd": walcl - tga - rrp,
        "walcl_usd": walcl,
        "tga_usd": tga,
        "rrp_usd": rrp,
        "walcl_date": date(wednesday),
        "tga_date": date(wednesday),
    }


def trading_days(count):
    """FRED's newest, oldest first."""
    days = [ago(back) for back in range(200, 0, -1)]
    return [d for d in days if to_datetime(d).weekday() < 5 and date(d)[5:] != "12-25"][-count:]


def macro_correlations():
    def against(price, days, span):
        steps = [(a, b) for a, b in pairwise(days) if b > days[-1] - span * DAY_MS]
        btc = [change(close("BTC", b), close("BTC", a)) for a, b in steps]
        other = [change(price(b), price(a)) for a, b in steps]
        return {"correlation": correlation(btc, other), "sample_count": len(steps)}

    markets = {
        name: (lambda day, series=series: value(series, day), trading_days(80))
        for name, series in {"dxy": "DTWEXBGS", "sp500": "SP500", "vix": "VIXCLS"}.items()
    } | {"gold": (lambda day: close("PAXG", day), [ago(back) for back in range(110, 0, -1)])}
    return {
        "correlations": {
            name: {f"{span}d": against(*market, span) for span in (30, 90)}
            for name, market in markets.items()
        },
        "oldest_input_date": "2025-02-28",
    }


def macro_momentum():
    def window(*rows):
        components = []
        for metric, series, newest, earlier, full in rows:
            moved = change(value(series, ms(newest)), value(series, ms(earlier)))
            score = max(-100, min(100, 100 * moved / full))
            components.append({"metric": metric, "change_pct": moved, "contribution": score})
        return {"score": fmean(c["contribution"] for c in components), "components": components}

    return {
        "30d": window(
            ("m2", "M2SL", "2025-01-01", "2024-12-01", 0.75),
            ("fed_balance_sheet", "WALCL", "2025-02-26", "2025-01-22", 2),
            ("dxy", "DTWEXBGS", "2025-02-28", "2025-01-29", -2),
        ),
        "90d": window(
            ("m2", "M2SL", "2025-01-01", "2024-10-01", 2),
            ("fed_balance_sheet", "WALCL", "2025-02-26", "2024-11-27", 5),
            ("dxy", "DTWEXBGS", "2025-02-28", "2024-11-29", -5),
        ),
        "oldest_input_date": "2025-01-01",
    }


def macro_risk():
    friday = ago(3)
    signals = {
        "vix": value("VIXCLS", friday) < 20,
        "dxy": value("DTWEXBGS", friday) < value("DTWEXBGS", ago(10)),
        "yield_curve": value("T10Y2Y", friday) > 0,
        "sp500": value("SP500", friday) > fmean(value("SP500", d) for d in trading_days(50)),
        "gold": close("PAXG", ago(1)) < close("PAXG", ago(8)),
    }
    return {
        "score": 20 * sum(signals.values()),
        "label": "risk_on" if sum(signals.values()) > 2 else "risk_off",
        "signals": {name: {"is_risk_on": is_on} for name, is_on in signals.items()},
        "available_signal_count": 5,
    }


def btc_network(at):
    return {
        "difficulty": 1.1e14,
        "block_height": 885_528,
        "progress_pct": 25,
        "difficulty_change_pct": -1.5,
        "block_time": {"avg_24h_s": 640, "deviation_s": 40, "label": "slow"},
        "next_adjustment": {
            "estimated_retarget_at": iso(at + 1512 * 610_000),
            "remaining_block_count": 1512,
            "next_retarget_block_height": 887_040,
            "remaining_s": 1512 * 610,
        },
    }


def btc_mempool(at):
    trend = {"vsize_change_1h": 60_000, "vsize_change_24h": None, "label": "filling"}
    size = mempool.vsize_at(at)
    return {"tx_count": 30_000, "vsize": size, "total_fee_sats": 25e6, "trend": trend}


def btc_fees(_at):
    return {
        "fastest_fee_sat_vb": 12,
        "half_hour_fee_sat_vb": 9,
        "hour_fee_precise_sat_vb": 5.75,
        "minimum_fee_sat_vb": 1,
        "fee_pressure": {"fastest_economy_ratio": 3, "label": "elevated"},
    }


def concentration(_at):
    shares = {"top1_share_pct": 30, "top3_share_pct": 65, "label": "high_risk"}
    return {"total_block_count": 1000, "pool_count": 4} | shares


def btc_mvrv(day):
    now, before = (value("btc/CapMVRVCur", d) for d in (day, day - 30 * DAY_MS))
    label = band(now, "undervalued", 1, "fair", 2.5, "elevated", 3.5, "overvalued")
    return {"mvrv": now, "change_30d_pct": change(now, before), "label": label}


def btc_nvt(day):
    cap, moved = value("btc/CapMrktCurUSD", day), "estimated-transaction-volume-usd"
    signal = cap / mean(moved, day, 90)
    label = band(signal, "undervalued", 45, "fair", 100, "overvalued", 150, "bubble")
    return {"nvt": cap / value(moved, day), "nvt_signal": signal, "label": label}


def btc_active_addresses(day):
    week, month = (mean("n-unique-addresses", day, days) for days in (7, 30))
    return {
        "active_addresses": value("n-unique-addresses", day),
        "active_addresses_sma_7d": week,
        "active_addresses_sma_30d": month,
        "sma_7d_vs_30d_pct": change(week, month),
        "label": band(change(week, month), "decelerating", -5, "stable", 5, "accelerating"),
    }


def btc_revenue_per_difficulty(day):
    days = range(day, day - 30 * DAY_MS, -DAY_MS)
    month = [value("miners-revenue", d) / value("difficulty", d) for d in days]
    return {
        "revenue_per_difficulty_usd": month[0],
        "revenue_per_difficulty_sma_30d_usd": fmean(month),
        "label": band(month[0] / fmean(month), "capitulation", 0.7, "stress", 1, "healthy"),
    }


def eth_deflation(day):
    net = value("eth/SplyCur", day) - value("eth/SplyCur", day - DAY_MS)
    return {
        "burn_24h": value("eth/IssTotNtv", day) - net,
        "net_issuance_24h": net,
        "net_issuance_annualized_pct": 36_500 * net / value("eth/SplyCur", day),
        "label": "deflationary" if net < 0 else "inflationary",
    }


def eth_supply(day):
    flows = eth_deflation(day)
    del flows["net_issuance_annualized_pct"]
    return flows | {"total_supply": value("eth/SplyCur", day), "burnt_fees_cumulative": None}


GAS = {
    "safe_gas_price_gwei": 6.1,
    "propose_gas_price_gwei": 6.3,
    "fast_gas_price_gwei": 6.7,
    "base_fee_gwei": 6,
    "gas_used_ratio": 0.45,
    "label": "low",
}


def eth_staking(day):
    staked, supply = value("staked", day), value("eth/SplyCur", day)
    shares = {"staking_ratio": staked / supply, "apr_pct": 3.1}
    return {"total_staked": staked, "total_supply": supply} | shares


def eth_defi(day):
    def health(on):
        return value("tvl", on) / value("eth/CapMrktCurUSD", on)

    moved = change(health(day), health(day - 30 * DAY_MS))
    return {
        "tvl_usd": value("tvl", day),
        "dex_volume_24h_usd": value("dex", day),
        "dex_volume_7d_usd": 7 * mean("dex", day, 7),
        "eth_market_cap_usd": value("eth/CapMrktCurUSD", day),
        "defi_health_ratio": health(day),
        "defi_health_change_30d_pct": moved,
        "label": band(moved, "declining", -5, "stable", 5, "growing"),
    }


def eth_gas_momentum(day):
    week, month = mean("base-fee", day, 7), mean("base-fee", day, 30)
    means = {"gas_sma_7d_gwei": week, "gas_sma_30d_gwei": month}
    return means | {
        "base_fee_gwei": value("base-fee", day),
        "sma_7d_vs_30d_pct": change(week, month),
    }


def eth_squeeze(day):
    staked, issued = eth_staking(day)["staking_ratio"], eth_deflation(day)
    index = 100 * staked + 25 - 12.5 * issued["net_issuance_annualized_pct"]
    label = band(index, "low", 33, "moderate", 66, "high")
    return {"staking_ratio": staked, "squeeze_index": index, "label": label}


def eth_price_btc(day):
    now, before = (close("ETH", d) / close("BTC", d) for d in (day, day - 7 * DAY_MS))
    return {
        "eth_price_usd": close("ETH", day),
        "btc_price_usd": close("BTC", day),
        "eth_price_btc": now,
        "change_7d_pct": change(now, before),
        "label": "eth_outperform" if now > before else "btc_outperform",
    }


def filing(day, cik=companies.IBIT):
    end, coins = date(day), companies.coins_held(cik, date(day))
    assets, filed = coins * value("btc/PriceUSD", day), companies.QUARTERS[end]
    accession = f"0000950170{filed[2:4]}{1000 + list(companies.QUARTERS).index(end):06}"
    return {
        "shares_outstanding": 5e6,
        "nav_per_share_usd": assets / 5e6,
        "net_assets_usd": assets,
        "holdings": coins,
        "is_holdings_estimated": cik != companies.IBIT,
        "form": "10-K" if end.endswith("12-31") else "10-Q",
        "filed_date": filed,
        "filing_url": f"https://www.sec.gov/Archives/edgar/data/{cik}/{accession}/",
    }


class Options:
    """The figures of a reply of Deribit's, one option at a time."""

    def __init__(self, at, reply=None):
        self.at, self.rows = at, []
        for row in reply or deribit.options("BTC", at):
            _, day, strike, side = row["instrument_name"].split("-")
            month = "JANFEBMARAPRMAYJUNJULAUGSEPOCTNOVDEC".index(day[-5:-2]) // 3 + 1
            expiry = ms(f"20{day[-2:]}-{month:02}-{int(day[:-5]):02}") + 8 * HOUR_MS
            self.rows.append(row | {"expiry": expiry, "strike": int(strike), "side": side})
        self.rows.sort(key=lambda row: (row["expiry"], row["strike"]))
        self.expiries = sorted({row["expiry"] for row in self.rows})
        self.index = sorted(row["estimated_delivery_price"] for row in self.rows)[
            len(self.rows) // 2
        ]

    def of(self, expiry=None, side=None):
        return [r for r in self.rows if expiry in (None, r["expiry"]) and side in (None, r["side"])]

    def total(self, key, side=None, expiry=None):
        return sum(row[key] for row in self.of(expiry, side))

    def usd(self, name, key):
        sides = {"total": None, "call": "C", "put": "P"}
        return {f"{name}_{n}_usd": self.total(key, side) * self.index for n, side in sides.items()}

    def put_call(self, expiry=None):
        return self.total("open_interest", "P", expiry) / self.total("open_interest", "C", expiry)

    def max_pain(self, expiry):
        rows = self.of(expiry)

        def paid(price):
            calls = (
                r["open_interest"] * max(0, price - r["strike"]) for r in rows if r["side"] == "C"
            )
            puts = (
                r["open_interest"] * max(0, r["strike"] - price) for r in rows if r["side"] == "P"
            )
            return sum(calls) + sum(puts)

        return {
            "expiry_at": iso(expiry),
            "time_to_expiry_s": (expiry - self.at) // 1000,
            "max_pain_strike_usd": min(sorted({row["strike"] for row in rows}), key=paid),
            "put_call_ratio": self.put_call(expiry),
        }

    def price(self, row, forward=0, iv=0, days=0):
        """Black-76, with the inputs moved by so much."""
        forward, strike = row["underlying_price"] + forward, row["strike"]
        years = ((row["expiry"] - self.at) / DAY_MS + days) / 365
        spread = (row["mark_iv"] + iv) / 100 * math.sqrt(years)
        d1 = math.log(forward / strike) / spread + spread / 2
        call = forward * NormalDist().cdf(d1) - strike * NormalDist().cdf(d1 - spread)
        return call if row["side"] == "C" else call - forward + strike

    def greeks(self, row):
        """By finite differences of the price, not by their formulas."""

        def slope(name, step):
            return (self.price(row, **{name: step}) - self.price(row, **{name: -step})) / (2 * step)

        bent = self.price(row, forward=2) - 2 * self.price(row) + self.price(row, forward=-2)
        return {
            "delta": slope("forward", 1),
            "gamma": bent / 4,
            "theta": -min(slope("days", 0.001), self.price(row)),
            "vega": slope("iv", 0.001),
        }

    def weighted_greeks(self):
        each, held = (
            [self.greeks(row) for row in self.rows],
            [r["open_interest"] for r in self.rows],
        )
        return {name: fmean([greeks[name] for greeks in each], held) for name in each[0]}

    def smile(self, expiry):
        forward = sorted(r["underlying_price"] for r in self.of(expiry))[len(self.of(expiry)) // 2]
        rows = [r for r in self.of(expiry) if (r["strike"] >= forward) == (r["side"] == "C")]
        by_delta = [(self.greeks(r)["delta"] + (r["side"] == "P"), r["mark_iv"]) for r in rows]
        return {
            "iv_atm_pct": line(forward, [(row["strike"], row["mark_iv"]) for row in rows]),
            "iv_25d_call_pct": line(0.25, by_delta),
            "iv_25d_put_pct": line(0.75, by_delta),
        }

    def iv_30d(self):
        days = {expiry: (expiry - self.at) / DAY_MS for expiry in self.expiries}
        near = max(expiry for expiry in days if days[expiry] <= 30)
        far = min(expiry for expiry in days if days[expiry] > 30)
        smiles = {days[expiry]: self.smile(expiry) for expiry in (near, far)}
        atm, call, put = (
            math.sqrt(
                line(30, [(left, ivs[name] ** 2 * left) for left, ivs in smiles.items()]) / 30
            )
            for name in ("iv_atm_pct", "iv_25d_call_pct", "iv_25d_put_pct")
        )
        return {"iv_atm_30d_pct": atm, "skew_25d_30d_pp": put - call}

    def summary(self):
        nearest = self.expiries[0]
        return {
            "underlying_price_usd": self.index,
            **self.usd("oi", "open_interest"),
            **self.usd("volume", "volume"),
            "put_call_ratio": self.put_call(),
            **self.iv_30d(),
            "coverage": {"oi_coverage_ratio": 1},
            "nearest_expiry": self.max_pain(nearest)
            | {"iv_atm_pct": self.smile(nearest)["iv_atm_pct"]},
        }

    def distribution(self, expiry):
        usd = {(r["strike"], r["side"]): r["open_interest"] * self.index for r in self.of(expiry)}
        return [
            {"expiry_at": iso(expiry), "strike_usd": k, "oi_call_usd": call, "oi_put_usd": put}
            for k in sorted({strike for strike, _ in usd})
            for call, put in [(usd.get((k, "C"), 0), usd.get((k, "P"), 0))]
            if call or put
        ]


def line(at, points):
    below = max((point for point in points if point[0] <= at), default=None)
    above = min((point for point in points if point[0] > at), default=None)
    if below and above:
        return below[1] + (above[1] - below[1]) * (at - below[0]) / (above[0] - below[0])


def oi_change(at):
    now, before = (Options(t).usd("oi", "open_interest") for t in (at, at - HOUR_MS))
    return {name.replace("oi_", "oi_change_"): now[name] - before[name] for name in now}


def iv_candle(opens):
    prices = deribit.dvol_candle(opens, HOUR_MS)[1:]
    return dict(zip(("open_pct", "high_pct", "low_pct", "close_pct"), prices, strict=True))
