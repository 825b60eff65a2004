"""ContextVM, which carries MCP over Nostr: messages, encryption (CEP-4), announcements (CEP-6), payments (CEP-8)."""
