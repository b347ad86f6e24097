"""From files to fields of sequences: discover, match, divide, join and read. Nothing here knows a format by name."""
