# Always in the market: long while the fast average is above the slow one, short while below.
fast_length = input(20, min=2, max=400)
slow_length = input(50, min=2, max=1000)

fast, slow = ema(close, fast_length), ema(close, slow_length)
plot(fast, panel="price")
plot(slow, panel="price")
enter_long(crossover(fast, slow))
enter_short(crossunder(fast, slow))
