"""What the agent writes on Nostr of its own accord, and its record of that."""
