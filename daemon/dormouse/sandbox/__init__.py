"""An embedded relay and play money, for the demo and for tests."""
