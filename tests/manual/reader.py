"""What the tests of the manual and of the gallery share."""

import contextlib
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
EXTRAS = {"torch", "dask", "distributed"}


@contextlib.contextmanager
def as_a_reader(folder):
    """Work in `folder` and with no screen. Code that needs an extra is skipped without it."""
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    try:
        with contextlib.chdir(folder):
            yield
    except ModuleNotFoundError as error:
        if error.name not in EXTRAS:
            raise
        pytest.skip(f"needs {error.name}")
    finally:
        pyplot.close("all")
