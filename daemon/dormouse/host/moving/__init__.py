"""Moves agents between two homes with all that they hold."""
