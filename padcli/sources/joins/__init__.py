"""Match each field's pattern, and join the fields sequence by sequence."""
