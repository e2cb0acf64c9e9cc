"""The progress bar, on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

_PATIENCE = 0.5  # seconds before a bar that nobody asked for appears


@contextmanager
def progress_bar(wanted: bool | None) -> Iterator[Callable[[int, float], None]]:
    """A function to call with the regions so far and the share of the search that is done.

    Unless `wanted` says otherwise, a bar is drawn on a terminal once the search has taken a while.
    """
    shown = wanted or (wanted is None and sys.stderr is not None and sys.stderr.isatty())
    bar: Progress | None = None
    due: float | None = None

    def report(n_regions: int, share: float) -> None:
        nonlocal bar, due
        due = due or time.monotonic() + (0.0 if wanted else _PATIENCE)
        if shown and time.monotonic() >= due:
            bar = bar or stack.enter_context(_make_bar(transient=not wanted))
            bar.update(bar.task_ids[0], completed=share, regions=n_regions)

    with ExitStack() as stack:
        yield report


def _make_bar(transient: bool) -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    columns = BarColumn(), "{task.fields[regions]:,} regions", TimeElapsedColumn()
    bar = Progress(
        *columns, console=Console(stderr=True), transient=transient, redirect_stdout=False
    )
    bar.add_task("", total=1.0, regions=0)
    return bar
