"""Buying a service: one purchase, whether the seller speaks L402 or ContextVM."""
