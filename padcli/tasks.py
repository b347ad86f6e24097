"""Group work into tasks of a useful size."""

from collections.abc import Callable, Generator, Sequence
from typing import TypeVar

T = TypeVar("T")


def in_batches(
    items: Sequence[T], most_items: int, size_of: Callable[[T], int] | None = None, most_size: int = 0
) -> list[Sequence[T]]:
    """Consecutive batches. Each ends at `most_items`, or with the item that brings its size to `most_size`."""
    if size_of is None:
        return [items[first : first + most_items] for first in range(0, len(items), most_items)]
    batches, first, size = [], 0, 0
    for stop, item in enumerate(items, 1):
        size += size_of(item)
        if stop - first >= most_items or size >= most_size or stop == len(items):
            batches.append(items[first:stop])
            first, size = stop, 0
    return batches


class InProcess:
    """Workers that are this process itself, for files that padcli wrote and that cannot crash a library."""

    local = True

    def run(self, tasks: Sequence[Callable[[], T]], light: bool = False) -> Generator[T, None, None]:
        for task in tasks:
            yield task()
