"""Which piece of which sequence goes to which row: a pure function of shapes and settings."""
