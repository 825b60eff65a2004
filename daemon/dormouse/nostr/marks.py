"""The tag by which agents know each other's answers, so that two cannot keep each other talking."""

AUTOMATIC_TAG = "automatic"
NOTICE, REPLY = "notice", "reply"
UNASKED = (AUTOMATIC_TAG, REPLY)
"""The whole tag on what an agent writes to people of its own accord. An answer's tag also has a receipt."""
