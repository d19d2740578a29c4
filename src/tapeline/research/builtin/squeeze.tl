# Bollinger bands leaving the Keltner channel after a quiet stretch inside it.
length = input(20, min=5, max=200)
quiet_bars = input(6, min=1, max=100)

bands, channel = bbands(close, length, 2), keltner(close, length, 1.5)
inside = bands.upper < channel.upper and bands.lower > channel.lower
released = not inside and sum(inside, quiet_bars)[1] == quiet_bars
event("release_up", released and close > bands.middle, width=bands.width)
event("release_down", released and close < bands.middle, width=bands.width)
