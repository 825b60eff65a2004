"""The server's half of the skill builder: its states, the drafts that it keeps, and its routes."""
