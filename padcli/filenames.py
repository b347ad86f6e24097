"""The names by which a folder is known as an output."""

RECORDS = ".padcli"  # padcli's own records and scratch files; there from the start of a run
MANIFEST = "manifest.json"
