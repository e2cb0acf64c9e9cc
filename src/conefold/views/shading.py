"""Filling regions by a number that each one has."""

from __future__ import annotations

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm, Normalize
from matplotlib.patches import Patch

from conefold.arrays import Floats
from conefold.queries.outlines import Outlines
from conefold.views.canvas import Canvas
from conefold.views.style import PALE, PALETTE, tint

_N_LEVELS = 256


def fill_mosaic(canvas: Canvas, polygons: Outlines) -> None:
    """Tints of one colour, at random, so that no one reads a meaning into them."""
    tints = np.linspace(0.25 if canvas.dimension == 2 else 0.75, 0.95, 24)  # pale behind a graph
    inks = np.random.default_rng(0).integers(len(tints), size=len(polygons.counts))
    canvas.fill(polygons, inks, tint(PALETTE[0], tints))


def fill_by_value(
    canvas: Canvas, polygons: Outlines, values: Floats, label: str, *, log: bool = False
) -> None:
    """Fill by `values` (polygons,) and add a colour bar. An infinite value gets no colour."""
    finite = np.isfinite(values)
    shown = values[polygons.counts > 0]
    usable = shown[np.isfinite(shown) & ((shown > 0) | (not log))]
    low, high = (usable.min(), usable.max()) if len(usable) else (1.0, 1.0)
    if low == high:
        low, high = sorted((low / 2, low * 2)) if low else (0.0, 1.0)
    if log:  # a few slivers are far smaller than all else
        low = min(np.quantile(usable, 0.01), high / 2) if len(usable) else low
    norm = (LogNorm if log else Normalize)(low, high)
    shares = np.asarray(norm(np.clip(values, low, high)))
    inks = np.where(finite, np.rint(shares * (_N_LEVELS - 1)), _N_LEVELS).astype(np.int64)
    ramp = colormaps["viridis"]
    palette = np.vstack([ramp(np.linspace(0, 1, _N_LEVELS))[:, :3], tint(PALE, 0)])
    canvas.fill(polygons, inks, palette)
    if np.isinf(shown).any():
        canvas.key[f"infinite {label}"] = Patch(facecolor=PALE)
    place = canvas.ax.inset_axes((1.03, 0.0, 0.035, 1.0))
    extend = "min" if np.any(shown < low) else "neither"
    canvas.ax.figure.colorbar(ScalarMappable(norm, ramp), place, label=label, extend=extend)
