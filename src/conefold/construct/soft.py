"""The soft-margin plane between two groups of rows that may overlap."""

from typing import NamedTuple

import numpy as np

from conefold.arrays import Booleans, Floats

_HOPELESS = -0.6  # a row with a lower margin is taken for a wrong label, and stops pulling
_SETTLED = 0.1  # the share of the pulling rows that may still change when the solving stops
_MOST_STEPS = 12  # the steps can cycle, and any plane will do to go on with


class SoftPlane(NamedTuple):
    """weight·x + bias is about −1 at the edge of the first group and 1 at that of the second."""

    weight: Floats
    bias: float
    values: Floats  # (rows of both groups,): at each row, had the plane been fitted without it


def soft_plane(
    first: Floats, second: Floats, ridge: float, guess: Floats | None = None
) -> SoftPlane:
    """The linear support vector machine, with squared hinge loss, for two groups (rows, features).

    Each step solves a ridge regression on the rows within the margin. `ridge` is relative to the
    rows' total variance, so that one value suits any scale and any number of features. `guess`
    (features + 1,) is the weight and bias of a similar plane, which saves most of the steps.
    """
    signs = np.repeat([-1.0, 1.0], [len(first), len(second)])
    rows = np.empty((len(signs), first.shape[1] + 1))
    points = np.concatenate([first, second], out=rows[:, :-1])
    start = trusted = np.ones(len(rows), dtype=bool)
    if guess is not None:
        within = signs * (points @ guess[:-1] + guess[-1]) < 1
        start = within if within.any() else trusted
    centre = np.ones(len(points)) @ points / len(points)
    points -= centre
    radius = float(np.sqrt(np.einsum("ij,ij", points, points) / len(points))) or 1.0
    rows[:, -1] = radius
    rows *= (signs / radius)[:, None]  # now a row's margin is its product with the solution

    solution, margins, pulling = _settle(rows, ridge, start, trusted)
    trusted = margins > _HOPELESS
    if not trusted.all() and trusted[: len(first)].any() and trusted[len(first) :].any():
        solution, margins, pulling = _settle(rows, ridge, trusted & (margins < 1), trusted)
    margins[pulling] = 1 - (1 - margins[pulling]) / (1 - _leverages(rows[pulling], ridge))
    weight = solution[:-1] / radius
    return SoftPlane(weight, float(solution[-1] - weight @ centre), signs * margins)


def _settle(
    rows: Floats, ridge: float, start: Booleans, trusted: Booleans
) -> tuple[Floats, Floats, Booleans]:
    """The solution, the margins of all rows, and the rows that it was fitted to."""
    from scipy.linalg.lapack import dposv  # a third of the time of numpy.linalg.solve

    within, ones = start, np.ones(len(rows))
    for _ in range(_MOST_STEPS):
        pulling, chosen = within, rows.compress(within, axis=0)
        if len(chosen) > chosen.shape[1]:
            solution = dposv(_gram(chosen.T, ridge), ones[: len(chosen)] @ chosen)[1]
        else:
            solution = dposv(_gram(chosen, ridge), ones[: len(chosen)])[1] @ chosen
        margins = rows @ solution
        within = trusted & (margins < 1)
        if np.count_nonzero(within != pulling) <= _SETTLED * len(chosen) or not within.any():
            break
    return solution, margins, pulling


def _leverages(rows: Floats, ridge: float) -> Floats:
    """(rows,): how much of its own fitted value each row of a ridge regression decides."""
    from scipy.linalg.lapack import dpotrf, dtrtri

    is_tall = len(rows) > rows.shape[1]
    root = dtrtri(dpotrf(_gram(rows.T if is_tall else rows, ridge))[0])[0]  # root·rootᵀ = gram⁻¹
    if is_tall:
        root = rows @ root
    squares: Floats = np.vecdot(root, root)
    return squares if is_tall else 1 - ridge * squares


def _gram(vectors: Floats, ridge: float) -> Floats:
    gram = vectors @ vectors.T
    gram.ravel()[:: len(gram) + 1] += ridge
    return gram.T  # the same numbers, in the order that LAPACK need not rearrange
