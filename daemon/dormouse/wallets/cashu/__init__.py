"""A wallet of ecash, kept at the mints that the owner named."""
