"""Keep the allocator from giving memory back between tiles."""


def keep_freed_memory() -> None:
    """Allocate and free one large block. glibc then keeps smaller ones, whose pages need no new faults."""
    bytes(2**22 - 2**16)
