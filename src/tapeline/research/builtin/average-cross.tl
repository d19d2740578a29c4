# The 50-bar average crossing the 200-bar one, either way, with the RSI at that moment.
fast_length = input(50, min=2, max=400)
slow_length = input(200, min=2, max=1000)

fast, slow = sma(close, fast_length), sma(close, slow_length)
plot(fast, panel="price")
plot(slow, panel="price")
event("golden_cross", crossover(fast, slow), price=close, rsi=rsi(close, 14))
event("death_cross", crossunder(fast, slow), price=close, rsi=rsi(close, 14))
