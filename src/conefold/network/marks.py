"""Where the units that can cut came from in the user's own model."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from conefold.arrays import Integers, read_only
from conefold.errors import InputError


@dataclass(frozen=True, eq=False)
class Mark:
    """Says of a layer's next few units that can cut: they are the entries `places` of a tensor.

    `places` are flat indices into `shape`. The other fields are those of `Activation`.
    """

    name: str
    operator: str
    added: bool
    shape: tuple[int, ...]
    places: Integers

    def __post_init__(self) -> None:
        places = np.array(self.places, dtype=np.int64).ravel()
        fits = min(self.shape, default=1) > 0 and (np.diff(places) > 0).all()
        if not (fits and len(places) and places[0] >= 0 and places[-1] < math.prod(self.shape)):
            raise InputError(f"the mark {self.name!r} must list rising places in {self.shape}")
        object.__setattr__(self, "places", read_only(places))


class Activation(NamedTuple):
    """One step of the user's model that bends, and its share of a pattern.

    Attributes:
        name: of the ONNX node or the PyTorch module; "layer0", "layer1", … where there is none.
        operator: what the step does, such as "Relu" or "MaxPool".
        added: whether lowering added its units: the comparisons of a maximum, a clip's bounds.
        columns: in the shape of the step's tensor, each unit's column in a pattern. Added units
            have one more axis, and −1 where a comparison or bound does not exist.
    """

    name: str
    operator: str
    added: bool
    columns: Integers

    def __repr__(self) -> str:
        added = ", added" if self.added else ""
        return f"Activation({self.name!r}, {self.operator}, shape {self.columns.shape}{added})"


def activations_of(marks: Iterable[Mark]) -> tuple[Activation, ...]:
    """Gather the marks of all layers. A step that is used again gets the suffix #2, #3, …"""
    found: dict[str, Activation] = {}
    latest: dict[str, Activation] = {}
    start = 0
    for mark in marks:
        step = latest.get(mark.name)
        if step is None or not _continues(step, mark):
            name, count = mark.name, 1
            while name in found:
                count += 1
                name = f"{mark.name}#{count}"
            step = Activation(name, mark.operator, mark.added, np.full(mark.shape, -1))
            found[name] = latest[mark.name] = step
        step.columns.put(mark.places, start + np.arange(len(mark.places)))
        start += len(mark.places)
    return tuple(step._replace(columns=read_only(step.columns)) for step in found.values())


def _continues(step: Activation, mark: Mark) -> bool:
    """Whether `mark` is a further round of the same tree of comparisons."""
    is_alike = (step.operator, step.columns.shape) == (mark.operator, mark.shape)
    return is_alike and bool((step.columns.take(mark.places) < 0).all())
