"""The points that `nearest` starts from, and their features. `--help` does not import this."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from conefold.arrays import Floats
from conefold.cli.data import needs_data
from conefold.cli.domains import DomainOptions
from conefold.cli.parsing import parse_numbers
from conefold.cli.scenes import find_inputs, make_scene
from conefold.errors import InputError
from conefold.formats.files import concerning
from conefold.network import Network
from conefold.sets import Domain, Slice
from conefold.tolerance import DOUBT


@dataclass(frozen=True)
class Starts:
    """All is in the domain's coordinates."""

    net: Network
    domain: Domain | None
    points: Floats  # (points, coordinates)
    rows: Sequence[int | None]  # (points,): where each is in the table
    table: Floats | None  # (rows, coordinates)
    names: Sequence[str]  # (coordinates,)

    def inputs(self, point: Floats) -> Floats:
        return self.domain.embed(point) if isinstance(self.domain, Slice) else point

    def features(self, lists: Sequence[str]) -> list[int]:
        """The indices for --frozen. The name of a text column means all of its categories."""
        columns = {
            column: [at for at, name in enumerate(self.names) if name in named]
            for column, values in (self.net.categories or {}).items()
            if (named := {f"{column}={value}" for value in values})
        }
        groups = [[index] for index in range(len(self.names))] + list(columns.values())
        with concerning("--frozen"):
            chosen = [at for text in lists for at in find_inputs(text, [*self.names, *columns])]
        frozen = sorted({index for at in chosen for index in groups[at]})
        if loose := [column for column, group in columns.items() if not set(group) <= set(frozen)]:
            warnings.warn(
                "categories change by fractions here, as numbers do; to keep them as they are, "
                f"add --frozen {','.join(loose)!r}",
                stacklevel=1,
            )
        return frozen

    def scales(self, text: str | None) -> Floats | None:
        """(coordinates,) for --scales. A feature that is the same in every row gets 1."""
        if text is None:
            return None
        spread = {"std": np.std, "range": np.ptp}.get(text.strip().lower())
        if spread is None:
            if text.strip().isalpha():
                raise InputError(f"--scales is {text!r}; give std, range, or a number a feature")
            return np.array(parse_numbers(text, "--scales"))
        if self.table is None:
            raise needs_data(f"--scales {text}")
        varies = np.ptp(self.table, axis=0) > 0
        if not varies.all():
            first = self.names[int(varies.argmin())]
            warnings.warn(
                f"{np.sum(~varies):,} of the features, such as {first!r}, are the same in every "
                "row, so their scale is 1; freeze them, or give --scales as numbers",
                stacklevel=1,
            )
        return np.where(varies, spread(self.table, axis=0), 1.0)  # type: ignore[operator]


def find_starts(net: Network, where: DomainOptions) -> Starts:
    scene = make_scene(where, net)
    domain, table = scene.domain, scene.plot_options.get("points")
    rows: Sequence[int | None]
    if scene.point is not None:
        points, rows = scene.point[None], [where.row]
    elif table is None:
        raise InputError("say where to start: --point=0.5,-1 or --data FILE, with or without --row")
    else:
        points, rows = table, range(len(table))

    names = scene.plot_options.get("names") or net.feature_names
    if isinstance(domain, Slice):
        names, points = domain.names, _on_slice(domain, points)
        table = None if table is None else domain.coordinates(table)
    letter = "u" if isinstance(domain, Slice) else "x"
    names = names or [f"{letter}{index}" for index in range(points.shape[1])]
    return Starts(net, domain, points, rows, table, names)


def _on_slice(domain: Slice, points: Floats) -> Floats:
    places = domain.coordinates(points)
    bulk = np.abs(domain.origin) + np.abs(places) @ np.abs(domain.directions)
    if np.any(np.abs(domain.embed(places) - points) > DOUBT * bulk.max()):
        raise InputError(
            "the point to start from is off the slice; choose a --row that the slice goes through"
        )
    return places
