"""Real servers and clients that others wrote, run on loopback from `.tools/` (see `make tools`)."""
