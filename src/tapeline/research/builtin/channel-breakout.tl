# Follows breakouts of a price channel both ways. It has stops, so it suits size {"risk_pct": 1}.
entry_length = input(55, min=2, max=400)
exit_length = input(20, min=2, max=400)

risk = 2 * atr(20)
enter_long(close > highest(high, entry_length)[1], stop=close - risk)
enter_short(close < lowest(low, entry_length)[1], stop=close + risk)
exit_long(close < lowest(low, exit_length)[1])
exit_short(close > highest(high, exit_length)[1])
