# How much a market has beaten a benchmark, and when that lead makes a new high.
benchmark = input("BTCUSDT")
length = input(100, min=2, max=1000)

ratio = close / of(benchmark, close)
lead_pct = roc(ratio, length)
plot(lead_pct)
event("new_high", ratio > highest(ratio, length)[1], lead_pct=lead_pct)
