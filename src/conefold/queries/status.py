"""A line of news on standard error, for a question whose progress is not a share of a search."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

_PATIENCE = 0.5  # seconds before a line that nobody asked for appears


@contextmanager
def status_line(wanted: bool | None) -> Iterator[Callable[[str], None]]:
    """A function to call with the latest news. By default it shows on a terminal, after a while."""
    shown = wanted or (wanted is None and sys.stderr is not None and sys.stderr.isatty())
    due = time.monotonic() + (0.0 if wanted else _PATIENCE)
    line: Progress | None = None

    def say(news: str) -> None:
        nonlocal line
        if shown and time.monotonic() >= due:
            line = line or stack.enter_context(_make_line(transient=not wanted))
            line.update(line.task_ids[0], description=news)

    with ExitStack() as stack:
        yield say


def _make_line(transient: bool) -> "Progress":
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

    columns = SpinnerColumn(), "{task.description}", TimeElapsedColumn()
    console = Console(stderr=True)
    line = Progress(*columns, console=console, transient=transient, redirect_stdout=False)
    line.add_task("", total=None)
    return line
