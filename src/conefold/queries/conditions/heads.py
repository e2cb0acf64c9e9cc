"""Inequalities on a model's real outputs, rewritten for the logits before its head."""

import math

import numpy as np

from conefold.arrays import Floats
from conefold.errors import InputError
from conefold.network import Head
from conefold.network.heads import level_in_logits
from conefold.tolerance import NOISE

_RANGES = {"sigmoid": (0, 1), "tanh": (-1, 1), "log_softmax": (-math.inf, 0)}


def through_head(head: Head | None, rows: Floats) -> Floats:
    """Rows (n, outputs + 1) with the same signs at (logits, 1) as `rows` have at (outputs, 1)."""
    return rows if head is None else np.array([_rewrite(head, row) for row in rows])


def _rewrite(head: Head, row: Floats) -> Floats:
    mix, constant = row[:-1], float(row[-1])
    if head == "softmax":  # its outputs sum to 1, so the constant is a share common to all
        return _of_exponentials(mix + constant)
    used = np.flatnonzero(mix)
    if len(used) == 0:
        return row
    if len(used) == 1:
        return _threshold(head, len(mix), used[0], mix[used[0]], constant)
    cancels = abs(mix.sum()) <= NOISE * np.abs(mix).sum()
    if cancels and (head == "log_softmax" or (len(used) == 2 and constant == 0)):
        return row
    raise _curved(head)


def _of_exponentials(weights: Floats) -> Floats:
    """The row for weights·exp(logits), which is linear only if one term stands against one."""
    signs = np.sign(weights)
    if signs.min() * signs.max() >= 0:
        return np.append(np.zeros(len(weights)), np.sign(signs.sum()))
    if np.count_nonzero(signs) > 2:
        raise _curved("softmax")
    return np.append(signs, math.log(weights.max() / -weights.min()))


def _threshold(head: Head, size: int, output: int, factor: float, constant: float) -> Floats:
    """The row for factor·output + constant."""
    level, (low, high) = -constant / factor, _RANGES[head]
    if not low < level < high:  # the output never reaches the ends of its range
        return np.append(np.zeros(size), math.copysign(1.0, factor) * (1 if level <= low else -1))
    if head == "log_softmax" and size != 2:
        raise _curved(head)
    mix, threshold = level_in_logits(head, size, output, level)
    return np.asarray(math.copysign(1.0, factor) * np.append(mix, -threshold) + 0.0)


def _curved(head: Head) -> InputError:
    return InputError(
        f"the network ends in a {head}, through which this condition on its outputs is curved, not "
        "linear; compare two outputs with each other, use a class, or pass logits=True (--logits) "
        "to state the condition on the logits"
    )
