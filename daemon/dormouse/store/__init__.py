"""The SQLite working copy of a home. Each query is a plain function of an open transaction."""
