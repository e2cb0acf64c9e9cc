"""The colours and habits that all pictures share. Nothing here changes matplotlib's settings."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.colors import to_rgb, to_rgba_array
from matplotlib.patheffects import withStroke

from conefold.arrays import Floats

if TYPE_CHECKING:
    from collections.abc import Sequence

    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.legend import Legend
    from numpy.typing import ArrayLike

INK = "#1b1f2a"
GREY = "#8a8f99"
PALE = "#e9eaee"
ALARM = "#b3261e"

# Okabe and Ito's seven colours for colour-blind readers, then three of Paul Tol's.
PALETTE = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442"),
    *("#332288", "#882255", "#999999"),
)
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "<", ">", "p")

HALO = withStroke(linewidth=2.5, foreground="white")  # keeps text legible on anything

SIZE = (7.5, 5.5)  # inches


def class_colours(classes: ArrayLike) -> Floats:
    """(n, 3): red, green and blue for each class index. Past ten classes, colours repeat."""
    colours: Floats = to_rgba_array(PALETTE)[np.asarray(classes, int) % len(PALETTE), :3]
    return colours


def tint(colours: Any, amount: float | Floats) -> Floats:
    """A colour's name, or colours (n, 3), mixed with a share `amount` of white."""
    rgb = np.asarray(to_rgb(colours) if isinstance(colours, str) else colours)
    return np.asarray(rgb + (1 - rgb) * np.asarray(amount)[..., None])


def literal(text: object) -> str:
    r"""A user's text in the form that matplotlib draws letter for letter.

    >>> print(literal("from $1 to $2"))
    from \$1 to \$2
    """
    letters = (c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in str(text))
    return "".join(letters).replace("$", r"\$")


def shortened(text: object, most: int = 32) -> str:
    """A name on one line of at most so many letters, so that it leaves room for the picture."""
    line = " ".join(str(text).split())
    return line if len(line) <= most else line[: most - 1] + "…"


def new_axes(ax: Axes | None = None, **options: Any) -> Axes:
    """`ax`, or else the axes of a new pyplot figure; `options` are those of `add_subplot`."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    axes: Axes = pyplot.figure(figsize=SIZE, layout="compressed").add_subplot(**options)
    return axes


def add_legend(ax: Axes, handles: Sequence[Artist], labels: Sequence[str]) -> Legend:
    """A legend to the right of the axes, where it hides nothing."""
    legend = ax.legend(
        handles,
        ["name"] * len(labels),  # matplotlib may skip a label that starts with an underscore
        loc="upper left",
        bbox_to_anchor=(1.25 if ax.child_axes else 1.01, 1.0),  # past a colour bar
        borderaxespad=0.0,
        frameon=False,
        ncols=1 + (len(labels) - 1) // 22,
    )
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(literal(label))
    return legend
