"""Cashu ecash: its cryptography and formats, with no I/O. The specifications are called NUTs."""
