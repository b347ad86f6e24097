"""Sequences in memory as a `Table`, and keyword arguments as a policy."""
