# What follows a stock's opening gap down, for small, middling and large gaps. Use daily bars.
least_pct = input(0.5, min=0, max=50)

gap_pct = 100 * (1 - open / close[1])
study(
    gap_pct > least_pct,
    horizons=[1, 5],
    by={"gap": gap_pct},  # A number is cut in thirds.
    every_bar=True,
)
