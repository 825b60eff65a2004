"""The real daemon on virtual time, under faults that a seed chooses. See docs/simulation.md."""
