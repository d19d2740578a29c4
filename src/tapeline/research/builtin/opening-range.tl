# Trades a break of the first half hour's range, and is flat by the close. Use 5m bars.
reward = input(2.0, min=0.5, max=10)

first = session("09:30-10:00")
risk = first.high - first.low
may_enter = in_session("10:00-12:00")
enter_long(
    may_enter and crossover(close, first.high),
    stop=first.low,
    target=close + reward * risk,
    flat_at_close=True,
)
enter_short(
    may_enter and crossunder(close, first.low),
    stop=first.high,
    target=close - reward * risk,
    flat_at_close=True,
)
