"""The networks to time: the reference set in ../shared, or else random ones of the same shapes."""

from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

SHARED = Path(__file__).resolve().parents[2] / "shared"
REFERENCE = SHARED / "workloads"

RANDOM_WIDTHS = {
    "plane-small": [2, 16, 16, 1],
    "plane-random": [2, 128, 128, 128, 128, 1],
    "solid-small": [3, 12, 12, 1],
    "solid-random": [3, 32, 32, 32, 32, 1],
    "square-8": [8, 8, 8, 8, 1],
}


class Workload(NamedTuple):
    weights: list
    biases: list
    lower: np.ndarray
    upper: np.ndarray


def names():
    if REFERENCE.is_dir():
        return sorted(path.stem for path in REFERENCE.glob("*.npz"))
    return list(RANDOM_WIDTHS)


def read(name):
    if not REFERENCE.is_dir():
        return _random(RANDOM_WIDTHS[name])
    with np.load(REFERENCE / f"{name}.npz") as arrays:
        depth = sum(key.startswith("W") for key in arrays)
        weights, biases = ([arrays[f"{kind}{i}"] for i in range(depth)] for kind in "Wb")
        return Workload(weights, biases, arrays["lo"], arrays["hi"])


def _random(widths):
    rng = np.random.default_rng(0)
    weights = [rng.normal(0, (2 / n) ** 0.5, (m, n)) for n, m in pairwise(widths)]
    biases = [rng.normal(0, 0.2, m) for m in widths[1:]]
    return Workload(weights, biases, -np.ones(widths[0]), np.ones(widths[0]))
