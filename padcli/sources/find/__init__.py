"""Find the files of the sources, list their arrays, and match patterns against those."""
