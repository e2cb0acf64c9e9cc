"""Pictures as files. pyplot is left out: it is slow to import, and may look for a screen."""

import os
from typing import Any

from matplotlib.figure import Figure

from conefold.formats import whole_file
from conefold.views.plotting import plot
from conefold.views.style import SIZE

DOTS_PER_INCH = 200


def save_picture(thing: object, path: str | os.PathLike[str], **options: Any) -> None:
    """Write what `plot` draws to a file, whose ending picks the format."""
    figure = Figure(figsize=SIZE, layout="compressed")
    plot(thing, figure.add_subplot(), **options)
    save_figure(figure, path)


def save_figure(figure: Figure, path: str | os.PathLike[str]) -> None:
    with whole_file(path) as temporary:
        figure.savefig(temporary, dpi=DOTS_PER_INCH, bbox_inches="tight")
