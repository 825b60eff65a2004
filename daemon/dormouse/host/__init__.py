"""Runs the agents of a home: the registry, supervision, signals and health."""
