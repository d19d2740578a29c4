# What follows an oversold RSI, above and below the long average.
length = input(14, min=2, max=400)
level = input(30, min=1, max=99)

study(
    use("tapeline/rsi@1", length=length, oversold=level).oversold,
    horizons=[1, 6, 24],
    by={"uptrend": close > sma(close, 200)},
)
