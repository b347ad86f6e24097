"""Join fields, by position or by key, so that the nth sequence of each belongs to one example."""
