"""The half that finds and reads data."""
