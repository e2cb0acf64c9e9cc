"""Reference networks that are kept beside the checkout, in ../shared, and not in it."""

from pathlib import Path

import numpy as np
import pytest

import conefold as cf

SHARED = Path(__file__).resolve().parents[2] / "shared"


def shared(name):
    """The path of a reference file; the test is skipped where it is absent."""
    path = SHARED / name
    if not path.exists():
        pytest.skip(f"needs the reference file ../shared/{name}")
    return path


def workload(name):
    """The network and box of a reference file such as "workloads/plane-acas"."""
    with np.load(shared(f"{name}.npz")) as arrays:
        depth = sum(key.startswith("W") for key in arrays)
        weights, biases = ([arrays[f"{kind}{i}"] for i in range(depth)] for kind in "Wb")
        return cf.Network.from_arrays(weights, biases), cf.Box(arrays["lo"], arrays["hi"])
