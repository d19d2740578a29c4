# Whether new highs follow through, by volume, and how often they are given back.
length = input(55, min=2, max=1000)

level = highest(high, length)[1]
study(
    close > level,
    horizons=[5, 20],
    by={"heavy_volume": volume > 1.5 * sma(volume, 20)[1]},
    # Only a measure may look ahead. The mean of a condition is the share of cases.
    given_back=forward(close, 5) < level,
)
