"""The ways in for watches and hooks. An agent that has none imports nothing here."""
