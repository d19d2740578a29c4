"""The paper broker: books, their orders and their ledgers. No real order is ever sent."""
