"""A module for each section. Its `tables(bench)` measures and yields its tables."""
