"""The agent as an MCP server on Nostr. Only one whose `market.sell` has `nostr` imports it."""
