"""One line on standard error that tells how a question is getting on."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

from conefold.search.entries import working_time

if TYPE_CHECKING:
    from rich.progress import Progress, ProgressColumn

PATIENCE = 0.5  # seconds before a line that nobody asked for appears


class Line:
    """Unless `wanted` says otherwise, it shows on a terminal after a while, and goes at the end.

    Its `columns` are made only if it shows, since importing rich takes time.
    """

    def __init__(
        self, wanted: bool | None, columns: Callable[[], Sequence[ProgressColumn | str]]
    ) -> None:
        on_terminal = sys.stderr is not None and sys.stderr.isatty()
        self._wanted, self._may_show = wanted, wanted or (wanted is None and on_terminal)
        self._columns = columns
        self._display: Progress | None = None

    def is_due(self, elapsed: float) -> bool:
        """Whether it shows, this many seconds into the work."""
        return bool(self._may_show and (self._wanted or elapsed >= PATIENCE))

    def update(self, total: float | None = None, **fields: Any) -> None:
        """Show it, with these fields of a task of rich's."""
        if self._display is None:
            from rich.console import Console
            from rich.progress import Progress

            self._display = Progress(
                *self._columns(),
                console=Console(stderr=True),
                transient=not self._wanted,
                redirect_stdout=False,
            )
            self._display.add_task("", total=total)
        self._display.update(self._display.task_ids[0], **fields)
        self._display.start()  # which does nothing the second time

    def close(self) -> None:
        if self._display is not None:
            self._display.stop()


@contextmanager
def status_line(wanted: bool | None) -> Iterator[Callable[[str], None]]:
    """A function to call with the latest news, where progress is not a share of a search."""
    started = working_time()

    def say(news: str) -> None:
        if line.is_due(working_time() - started):
            line.update(description=news)

    with closing(Line(wanted, _news_columns)) as line:
        yield say


def _news_columns() -> Sequence[ProgressColumn | str]:
    from rich.progress import SpinnerColumn, TimeElapsedColumn

    return SpinnerColumn(), "{task.description}", TimeElapsedColumn()
