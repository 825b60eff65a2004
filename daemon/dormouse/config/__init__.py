"""An agent's settings and secrets: their shape, and the files that hold them."""
