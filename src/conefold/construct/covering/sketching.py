"""A few large polytopes that get most rows right: classes are split for as long as it pays.

Every choice goes by leave-one-out error, which a wrong label cannot lower.
"""

import math

import numpy as np

from conefold.arrays import Floats, Integers
from conefold.construct.covering.layout import Layout, Surveyor, errors, margins
from conefold.construct.covering.splitting import split_groups

_RIDGE, _STIFFER, _LOOSER = 0.1, 0.8, 0.0125
_PATIENCE = 3  # rounds without a gain; a spiral or a chequerboard gains nothing from the first
_LOOKAHEAD = 12  # groups beyond twice as many as have paid so far
_MOST_GROUPS = 256
_MOST_ROWS = 2**15
_FURTHEST = 32.0  # standard deviations; one row from further out would decide every plane


def sketch(points: Floats, labels: Integers, max_units: int) -> Layout:
    """The best layout found for `points` (rows, features), or for a sample if they are many."""
    rows = _sample(labels)
    surveyor = Surveyor(points[rows].clip(-_FURTHEST, _FURTHEST), labels[rows], max_units)
    return _with_best_ridge(surveyor, _grown(surveyor))


def _sample(labels: Integers) -> Integers:
    """About `_MOST_ROWS` rows at most, among them some of every class."""
    if len(labels) <= _MOST_ROWS:
        return np.arange(len(labels))
    random, share = np.random.default_rng(0), _MOST_ROWS / len(labels)
    classes = (np.flatnonzero(labels == label) for label in np.unique(labels))
    return np.concatenate([random.permutation(c)[: math.ceil(share * len(c))] for c in classes])


def _grown(surveyor: Surveyor) -> Layout:
    # The errors that one more group must save. Chance alone saves more with more parameters.
    price = math.sqrt(surveyor.points.shape[1] + 1)
    best = layout = surveyor.lay_out(surveyor.labels, _RIDGE)
    n_classes, failures = len(best.labels), 0
    while failures < _PATIENCE:
        groups = split_groups(surveyor.points, layout, (1 + failures) * price, widely=failures > 0)
        if groups is None or not _is_worth_trying(int(groups.max()) + 1, best, price):
            break
        # The first layout lets each row choose its group, and the second fits the planes to that.
        layout = surveyor.lay_out(groups, _RIDGE, layout)
        layout = surveyor.lay_out(layout.homes, _RIDGE, layout)
        candidates = [layout]
        if layout.error < best.error and len(np.unique(kept := _pruned(layout, price))) > n_classes:
            candidates.append(surveyor.lay_out(kept, _RIDGE, layout))
        failures += 1
        for candidate in candidates:
            if _pays(candidate, best, price):
                best = layout = candidate
                failures = 0
    return best


def _is_worth_trying(n_groups: int, best: Layout, price: float) -> bool:
    """Not if it runs far ahead of the last gain, or only the end of nearly all errors would pay."""
    added = n_groups - len(best.labels)
    is_near = added <= len(best.labels) + _LOOKAHEAD and n_groups <= _MOST_GROUPS
    return is_near and price * added <= 0.75 * best.error


def _pays(candidate: Layout, best: Layout, price: float) -> bool:
    added = len(candidate.labels) - len(best.labels)
    # Rows choose their groups, which leaving one out does not undo; noisy data has more to choose.
    luck = 0.1 * math.sqrt(best.error * max(added, 1)) if added >= 0 else 0.0
    return best.error - candidate.error > price * (added + luck)


def _pruned(layout: Layout, price: float) -> Integers:
    """(rows,): the rows' groups, once those that save fewer than `price` errors are dissolved."""
    homes, rivals, wrong = layout.homes.copy(), layout.rivals.copy(), errors(layout.margins)
    kept = np.arange(len(layout.labels))
    for group in np.argsort(np.bincount(homes, minlength=len(kept)), kind="stable"):
        others = kept[kept != group]
        if layout.labels[group] not in layout.labels[others]:
            continue
        rows = np.flatnonzero((homes == group) | (rivals == group))
        own, foreign = layout.own[np.ix_(others, rows)], layout.foreign[np.ix_(others, rows)]
        without = errors(margins(own, foreign))
        if without.sum() - wrong[rows].sum() < price:
            kept, wrong[rows] = others, without
            homes[rows], rivals[rows] = kept[own.argmin(axis=0)], kept[foreign.argmin(axis=0)]
    return homes


def _with_best_ridge(surveyor: Surveyor, layout: Layout) -> Layout:
    """Stiffer planes if they are no worse, and looser ones if they are clearly better."""

    def mistakes(layout: Layout) -> float:
        return float(errors(4 * layout.margins).sum())  # a steep ramp, as ridges shrink margins

    now = mistakes(layout)
    stiffer = surveyor.lay_out(layout.homes, _STIFFER, layout)
    if mistakes(stiffer) <= now:
        return stiffer
    looser = surveyor.lay_out(layout.homes, _LOOSER, layout)
    return looser if mistakes(looser) < now - math.sqrt(now) / 2 else layout
