"""Divide arrays into the sequences of one field."""
