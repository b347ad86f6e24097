"""What any layer may use: NumPy idioms, words for messages, and the machine's disks and limits."""
