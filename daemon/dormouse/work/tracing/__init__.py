"""Traces: what each job was shown, and what it did. Imported only with `log.traces`, or to show one."""
