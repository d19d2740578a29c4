"""Users' candle files, read by general rules.

`formats` makes any file delimited text; `layout` finds its columns; `numbers` and `stamps` read
the cells; `candles` checks the bars; `timing` puts them on a calendar; `saving` stores them.
"""
