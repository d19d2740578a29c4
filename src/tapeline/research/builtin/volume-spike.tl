# A bar with several times the usual volume, split by whether it closed up or down.
length = input(50, min=5, max=1000)
times = input(3.0, min=1, max=100)

# The average ends a bar earlier, so that the spike does not raise its own yardstick.
ratio = volume / sma(volume, length)[1]
move_pct = 100 * (close / open - 1)
event("spike_up", ratio > times and close > open, ratio=ratio, move_pct=move_pct)
event("spike_down", ratio > times and close < open, ratio=ratio, move_pct=move_pct)
