"""Selling skills to programs. Only an agent with `market.sell` imports it."""
