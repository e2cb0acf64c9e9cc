"""The typer application, put together from the modules of `commands`."""

import functools
import inspect
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Annotated, Any

import typer

import conefold
from conefold.cli import commands
from conefold.cli.exits import Exit
from conefold.cli.groups import spread_groups
from conefold.cli.printing import note, say
from conefold.cli.saving import check_inputs_are_kept
from conefold.cli.usage import Command
from conefold.errors import ConefoldError, Incomplete, InputError

_COMMANDS = "demo info regions boundary preimage nearest range verify cones fit predict report"
_EPILOG = """Exit codes: 0 done, 1 failed, 2 bad input, 3 out of time.

\b
Examples:
  conefold demo
  conefold regions --help"""


def make_app() -> typer.Typer:
    """The application, with one command for each module of `conefold.cli.commands`."""
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,  # importing rich would double the time of --help
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback(epilog=_EPILOG)(_conefold)
    for name in _COMMANDS.split():
        command = import_module(f"{commands.__name__}.{name}").command
        text, heading, examples = inspect.cleandoc(command.__doc__ or "").partition("Example")
        app.command(
            name,
            cls=Command,
            help=text,
            short_help=text.partition("\n")[0],
            epilog=f"\b\n{heading}{examples}",  # after \b, a paragraph is not wrapped again
        )(_guarded(spread_groups(command)))
    return app


def _show_version(wanted: bool) -> None:
    if wanted:
        say(f"conefold {conefold.__version__}")
        raise typer.Exit


def _conefold(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    """The exact geometry of ReLU networks."""


def _guarded(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def run(**options: Any) -> None:
        try:
            check_inputs_are_kept(options)
            with _plain_warnings():
                command(**options)
        except BrokenPipeError:
            raise typer.Exit(Exit.CLOSED_PIPE) from None
        except Incomplete as error:
            note(f"incomplete: {error}")
            raise typer.Exit(Exit.TIMEOUT) from None
        except ConefoldError as error:
            note(f"error: {error}")
            code = Exit.BAD_INPUT if isinstance(error, InputError) else Exit.FAILED
            raise typer.Exit(code) from None
        except MemoryError:
            note("error: memory ran out; search a smaller domain")
            raise typer.Exit(Exit.FAILED) from None
        except OSError as error:  # such as a full disk behind standard output
            note(f"error: {error}")
            raise typer.Exit(Exit.FAILED) from None

    return run


@contextmanager
def _plain_warnings() -> Iterator[None]:
    def show(message: Warning | str, *_: object, **__: object) -> None:
        note("warning: " + " ".join(str(message).split()))

    with warnings.catch_warnings():
        warnings.showwarning = show
        yield
