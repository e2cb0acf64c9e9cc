"""The smooth function that may follow a network's last layer."""

from typing import Literal

import numpy as np

from conefold.arrays import Floats

Head = Literal["softmax", "log_softmax", "sigmoid", "tanh"]


def apply_head(head: Head | None, logits: Floats) -> Floats:
    """The model's real outputs (n, outputs) for `logits` (n, outputs)."""
    if head is None:
        return logits
    if head == "tanh":
        return np.tanh(logits)
    from scipy import special

    if head == "sigmoid":
        return special.expit(logits)
    normalise = special.softmax if head == "softmax" else special.log_softmax
    return np.asarray(normalise(logits, axis=-1))
