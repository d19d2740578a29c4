# Buys a short, sharp dip in an uptrend, and sells the bounce or gives up after some bars.
length = input(2, min=2, max=50)
level = input(10, min=1, max=50)
patience = input(10, min=1, max=200)

enter_long(rsi(close, length) < level and close > sma(close, 200), max_bars=patience)
exit_long(close > sma(close, 5))
