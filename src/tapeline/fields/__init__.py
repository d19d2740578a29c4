"""The field catalogue: what `get_market_data` serves, and scripts read."""
