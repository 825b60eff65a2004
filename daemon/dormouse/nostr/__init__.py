"""The Nostr protocol: keys, events, encryption, messages, zaps and relays."""
