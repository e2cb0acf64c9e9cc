"""The command line as a process: how it starts, and how it ends."""

import atexit
import gc
import io
import os
import sys
from contextlib import suppress

from conefold.cli.exits import Exit


def main() -> None:
    """Run the command in `sys.argv`, and exit."""
    # Most of a short run goes into imports, among whose objects the collector finds nothing.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # for a name that the terminal lacks
    try:
        from conefold.cli.app import make_app

        make_app()(prog_name="conefold")
    except KeyboardInterrupt:
        _leave_now(Exit.INTERRUPTED)
    except SystemExit as stop:
        if stop.code in (Exit.INTERRUPTED, Exit.CLOSED_PIPE):
            _leave_now(stop.code)
        raise


def _leave_now(code: int) -> None:
    """Exit without waiting for the compiler's thread, or complaining of a closed pipe."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError, AttributeError):
            stream.flush()
    os._exit(code)
