# In a daily uptrend, buys the turn after a pullback with a stop entry, then trails the stop.
length = input(20, min=2, max=200)
distance = input(3.0, min=0.5, max=20)

uptrend = at("1d", close > sma(close, 50))
enter_long(
    uptrend and crossunder(low, ema(close, length)),
    stop_entry=high,
    valid_bars=3,
    trail=distance * atr(14),
    breakeven=2 * atr(14),
)
