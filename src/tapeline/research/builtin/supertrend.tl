# Reverses whenever the Supertrend turns.
period = input(10, min=2, max=200)
multiplier = input(3.0, min=0.1, max=20)

trend = supertrend(period=period, multiplier=multiplier)
plot(trend, panel="price")
enter_long(trend.flip_up)
enter_short(trend.flip_down)
