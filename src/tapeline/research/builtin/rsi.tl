# Wilder's RSI, with events where it becomes oversold or overbought.
length = input(14, min=2, max=400)
oversold = input(30, min=0, max=100)
overbought = input(70, min=0, max=100)

value = rsi(close, length)
plot(value, name="rsi")
event("oversold", value < oversold, rsi=value)
event("overbought", value > overbought, rsi=value)
