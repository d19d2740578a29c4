# A stop under the price that only rises until it is hit: state carried from bar to bar.
length = input(22, min=2, max=200)
distance = input(3.0, min=0.1, max=20)


@each_bar
def ratchet(previous, price, band):
    if isnan(previous) or price < previous:
        return band
    return max(previous, band)


plot(ratchet(close, close - distance * atr(length)), name="stop", panel="price")
