"""Live feeds: every trade, the gaps between them, and bars as they close."""

from tapeline.market.live.closes import BarWatch
from tapeline.market.live.feeds import Feeds
from tapeline.market.live.health import Health
from tapeline.market.live.prices import Gap, Quote, TradeWatch

__all__ = ["BarWatch", "Feeds", "Gap", "Health", "Quote", "TradeWatch"]
