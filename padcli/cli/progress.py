"""The progress bar."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any


@contextmanager
def progress_bar(shown: bool) -> Iterator[Callable[[int, int], None] | None]:
    """The bar appears with the first report, when the total is known."""
    if not shown:
        yield None
        return
    from tqdm import tqdm

    tqdm.monitor_interval = 0  # no thread, as workers are forked
    bars: list[Any] = []
    options: dict[str, Any] = {"desc": "Padding", "unit": "B", "unit_scale": True}
    if sys.stderr.isatty() and not all(os.get_terminal_size(sys.stderr.fileno())):
        options |= {"ncols": 80, "nrows": 24}  # tqdm draws nothing on a terminal that has no size, as in CI
    with ExitStack() as stack:

        def report(done: int, total: int) -> None:
            if not bars:
                bars.append(stack.enter_context(tqdm(total=total, **options)))
            bars[0].update(done - bars[0].n)

        yield report
