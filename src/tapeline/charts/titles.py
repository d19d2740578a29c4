"""What a legend calls an indicator."""

from tapeline.indicators.chart_names import Chosen
from tapeline.indicators.drawing import Drawing

_TITLES = {
    "bbands": "BB",
    "ema_stack": "EMA",
    "histvol": "HV",
    "williams_r": "Williams %R",
    "stoch_rsi": "Stoch RSI",
    "sqzmom": "Squeeze",
    "rsi_mfi_stoch": "RSI MFI Stoch",
    "wavetrend": "WaveTrend",
    "heikin_ashi": "Heikin-Ashi",
    "vwap_bands": "VWAP Bands",
    "session_vp": "Session Profile",
    "naked_poc": "Naked POC",
    "hvn_lvn": "Volume Nodes",
    "funding": "Funding, % per 8h",
    "oi": "Open Interest",
    "long_short": "Long/Short",
    "fear_greed": "Fear & Greed",
    "accbands": "Acceleration Bands",
    "cksp": "Chande Kroll Stop",
    "cpr": "CPR of the bar before",
    "eri": "Elder Ray",
    "ht_phasor": "Hilbert Phasor",
    "ht_sine": "Hilbert Sine",
    "kstext": "KST Ext",
    "macdext": "MACD Ext",
    "macdfix": "MACD Fix",
    "macdv": "MACD-V",
    "maenv": "Envelope",
    "stochf": "Fast Stoch",
    "cdl_3_stars_in_south": "3 Stars in the South",
    "cdl_conceal_baby_swall": "Concealing Baby Swallow",
    "cdl_gap_side_side_white": "Side-by-Side White Lines",
    "cdl_hikkake_mod": "Modified Hikkake",
    "cdl_rise_fall_3_methods": "Rising or Falling 3 Methods",
    "cdl_xside_gap_3_methods": "Gap 3 Methods",
}
_LONGEST_ACRONYM = 5


def title_of(chosen: Chosen, drawing: Drawing) -> str:
    """With its settings, so that two of one indicator can be told apart."""
    name, params = chosen.name, chosen.params
    title = name.removeprefix("cdl_").replace("_", " ").title()
    if len(name) <= _LONGEST_ACRONYM and name not in ("pivot", "stoch", "aroon", "gator"):
        title = name.upper()
    if [line.output for line in drawing.lines] == ["value"]:
        title = drawing.lines[0].label
    title = _TITLES.get(name, title)
    if name == "vwap":  # Its bands are not drawn.
        params = {"anchor": params["anchor"]}
    numbers = [x for x in params.values() if type(x) in (int, float)]
    lists_numbers = len(numbers) <= 3 and not chosen.setup.indicator.figure
    settings = [chosen.source] if chosen.source else []
    for param, value in params.items():
        text = f"{value:g}" if isinstance(value, float) else str(value).lower()
        if lists_numbers and type(value) in (int, float):
            settings.append(text)
        elif value != chosen.defaults[param]:
            settings.append(f"{param}={text}")
    return f"{title}({', '.join(settings)})" if settings else title
