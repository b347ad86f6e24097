"""List and read the arrays in each kind of file. None of them knows what a sequence is."""
