"""AI agents that live on Nostr and pay their own way."""
