"""Fill tiles of the output from pieces of sequences."""
