# Bids at the lower Bollinger band with a limit order, and takes half off at the middle.
length = input(20, min=5, max=200)
width = input(2.0, min=0.5, max=5)

bands = bbands(close, length, width)
enter_long(
    adx(14) < 25 and close > bands.lower,
    limit=bands.lower,
    stop=bands.lower - 2 * atr(14),
    target=bands.upper,
    max_bars=2 * length,
)
# An exit acts on every bar where it holds, so a fraction goes with a crossing.
exit_long(crossover(close, bands.middle), fraction=0.5)
