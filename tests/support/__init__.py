"""What the tests share: running the command, saving datasets, and the naive reference."""
