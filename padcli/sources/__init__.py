"""Find the sequences in datasets, and read them. Containers hold arrays; layouts make sequences of them."""
