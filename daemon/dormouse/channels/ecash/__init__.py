"""Ecash that comes in: nutzaps, and tokens in messages."""
