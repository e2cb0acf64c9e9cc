"""What `trace` finds: as values, as a table and as a DataFrame."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from conefold.arrays import Floats, Integers
from conefold.cones import verdicts
from conefold.cones.mixing import Separation
from conefold.network import Network

if TYPE_CHECKING:
    from pandas import DataFrame

_HEADINGS = {
    "layer": "",
    "width": "width",
    "rank": "rank",
    "condition": "cond",
    "dead": "dead",
    "always_on": "always on",
    "interior": "interior",
    "on_faces": "faces",
    "apex": "apex",
    "merged": "merged",
    "confused": "confused",
    "distance_after": "distance",
}


class Sample(NamedTuple):
    """Some of the traced rows, kept for pictures."""

    rows: Integers
    points: Floats


@dataclass(frozen=True, eq=False, repr=False)
class LayerTrace:
    """What one layer does to the data. Affine layers count as part of the next one.

    Attributes:
        name: "layer k" for the ReLU layer `net.layers[k]`, "output", or "clip" if the network
            clips some of the data.
        index: that k, or None for the clip.
        width: the number of its outputs.
        rank, condition: of its weight; None for the clip, and beyond about 2,500 × 2,500.
        dead, always_on: the ReLU units that are on for none of the rows, and for all.
        faces: (ReLU units + 1,): entry k counts the rows with k units on, which land on a face of
            the cone of dimension k. It is empty where there is no ReLU.
        n_distinct: the number of different points that the rows have become.
        before, after: how the classes stand; None without two classes.
    """

    name: str
    index: int | None
    width: int
    rank: int | None
    condition: float | None
    dead: Integers
    always_on: Integers
    faces: Integers
    n_distinct: int
    before: Separation | None
    after: Separation | None

    @property
    def merges_classes(self) -> bool:
        """Whether it makes one point of rows of different classes that were apart before it."""
        if self.before is None or self.after is None:
            return False
        rows, sets = len(self.after.merged_rows), len(self.after.merged)
        return (rows, sets) != (len(self.before.merged_rows), len(self.before.merged))

    def summary(self) -> dict[str, Any]:
        """Its row of the table. Sets are counted, and what does not apply is None."""
        faces, after = self.faces.tolist(), self.after
        geometry = {
            "dead": len(self.dead),
            "always_on": len(self.always_on),
            "interior": sum(faces[-1:]),
            "on_faces": sum(faces[1:-1]),
            "apex": sum(faces[:1]),
            "mean_face": float(np.arange(len(faces)) @ self.faces / max(1, sum(faces))),
        }
        return {
            "layer": self.name,
            "width": self.width,
            "rank": self.rank,
            "condition": self.condition,
            **(geometry if faces else dict.fromkeys(geometry)),
            "distinct": self.n_distinct,
            "merged": after and len(after.merged_rows),
            "lost": after and after.lost,
            "confused": after and len(after.confused),
            "distance_before": self.before and self.before.distance,
            "distance_after": after and after.distance,
            "gap": after and after.gap,
        }

    def __repr__(self) -> str:
        return f"LayerTrace({self.name}, width {self.width}, {len(self.dead)} dead, {self.after})"


@dataclass(frozen=True, eq=False, repr=False)
class Trace:
    """What a `network` does to `n_rows` rows of data, layer by layer. It prints as a table.

    `labels` (n_rows,) are the rows' classes, and `inputs` is how they stand before any layer.
    """

    network: Network
    layers: tuple[LayerTrace, ...]
    n_rows: int
    labels: NDArray[Any] | None
    inputs: Separation | None
    _sample: Sample

    @property
    def culprit(self) -> LayerTrace | None:
        """The first layer that merges rows of different classes."""
        return next((layer for layer in self.layers if layer.merges_classes), None)

    @property
    def verdict(self) -> str:
        """Which layer made the classes inseparable, or came near to it, in plain words."""
        return verdicts.verdict(self)

    def to_frame(self) -> DataFrame:
        """One row for each layer, with more columns than the printed table."""
        from pandas import DataFrame

        frame = DataFrame([layer.summary() for layer in self.layers]).set_index("layer")
        fractions = ("condition", "mean_face", "distance_before", "distance_after", "gap")
        return frame.astype({name: float if name in fractions else "Int64" for name in frame})

    def table(self) -> str:
        """The printed table, without the verdict."""
        rows = [{"layer": "input", "width": self.network.n_inputs}]
        if self.inputs is not None:
            rows[0]["merged"] = len(self.inputs.merged_rows)
            rows[0]["confused"] = len(self.inputs.confused)
            rows[0]["distance_after"] = self.inputs.distance
        rows += [layer.summary() for layer in self.layers]
        columns = [
            [heading, *(cell_text(row.get(key)) for row in rows)]
            for key, heading in _HEADINGS.items()
            if any(row.get(key) is not None for row in rows)
        ]
        padded = [
            [(str.rjust if place else str.ljust)(text, max(map(len, column))) for text in column]
            for place, column in enumerate(columns)
        ]
        return "\n".join("  ".join(line).rstrip() for line in zip(*padded, strict=True))

    def __repr__(self) -> str:
        return f"{self.table()}\n\n{self.verdict}"

    def _repr_html_(self) -> str:
        from conefold.views.notebook import trace_html

        return trace_html(self)


def sample_of(trace: Trace) -> Sample:
    return trace._sample


def cell_text(value: object) -> str:
    """A table's entry: a count in full, a fraction to three digits, and nothing for None."""
    if isinstance(value, float):
        return f"{value:.3g}"
    return f"{value:,}" if isinstance(value, int) else "" if value is None else str(value)
