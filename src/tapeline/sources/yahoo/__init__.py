"""Yahoo Finance: stocks, funds, indices, currencies and futures."""
