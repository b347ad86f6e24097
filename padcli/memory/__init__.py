"""The same planner and kernel, on sequences that are already in memory."""
