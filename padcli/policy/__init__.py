"""The policy: its types, and how it is read, resolved against the data and printed."""
