"""Keep the allocator from giving memory back between tiles."""


def keep_freed_memory() -> None:
    """Once glibc has freed a block this large it keeps smaller ones, whose pages then need no new faults."""
    bytes(2**22 - 2**16)
