"""What the crypto venues publish beside their bars: funding, open interest, trades, books."""
