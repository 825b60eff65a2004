"""Watches and hooks: what they are, the items that wait for them, and the work on a batch of those."""
