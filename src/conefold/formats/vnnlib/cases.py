"""From a formula to sets: its alternatives, gathered by their input set."""

from collections import ChainMap
from collections.abc import Iterable, Mapping, MutableMapping
from typing import NamedTuple

import numpy as np

from conefold.arrays import Booleans, Floats, read_only
from conefold.errors import InputError
from conefold.formats.vnnlib import limits
from conefold.formats.vnnlib.formulas import Atom, Bound, Formula, Row, alternatives, factor
from conefold.formats.vnnlib.specification import Case
from conefold.sets import Box, Polyhedron

Side = tuple[int, bool]  # an input, and whether its upper bound is meant


class _Parts(NamedTuple):
    """A conjunction, sorted by what it is about."""

    bounds: dict[Side, Bound]  # the tightest on each side
    input_rows: list[Row]
    unsafe_rows: list[Row]


class _Group(NamedTuple):
    """Alternatives with one input set, without what is common to all groups."""

    inputs: _Parts
    unsafe: dict[frozenset[Row], list[Row]]


def expand(formula: Formula, n_inputs: int, n_outputs: int) -> tuple[Case, ...]:
    """One case for each distinct input set whose box is not empty."""
    # An image has thousands of bounds, so what all alternatives share is dealt with once.
    atoms, choices = factor(formula)
    common = _sort(atoms, _Parts({}, [], []))
    if common is None:
        return ()
    groups: dict[object, _Group] = {}
    for alternative in alternatives(choices):
        if parts := _sort(alternative, common):
            bounds = frozenset(
                (side, float(bound.value).hex(), bound.strict)
                for side, bound in parts.bounds.items()
            )
            group = groups.setdefault((bounds, frozenset(parts.input_rows)), _Group(parts, {}))
            group.unsafe.setdefault(frozenset(parts.unsafe_rows), parts.unsafe_rows)
    if sum(_entries(g, common, n_inputs, n_outputs) for g in groups.values()) > limits.MAX_ENTRIES:
        raise InputError(
            f"its boxes and matrices need more than the limit of {limits.MAX_ENTRIES:,} numbers; "
            "split an `or` over several files, or give the inputs bounds only"
        )
    ends = np.array([[-np.inf], [np.inf]]).repeat(n_inputs, axis=1)
    ends, is_open = _narrowed(ends, np.zeros(ends.shape, dtype=bool), common.bounds.values())
    return tuple(_case(group, common, ends, is_open, n_outputs) for group in groups.values())


def _sort(atoms: Iterable[Atom], common: _Parts) -> _Parts | None:
    """What `atoms` add to `common`, or None if together their box is empty."""
    added: dict[Side, Bound] = {}
    bounds: MutableMapping[Side, Bound] = ChainMap(added, common.bounds) if common.bounds else added
    rows: dict[Row, None] = {}
    for atom in atoms:
        if isinstance(atom, Row):
            rows[atom] = None
        elif _is_tighter(atom, bounds.get((atom.variable, atom.is_upper))):
            bounds[atom.variable, atom.is_upper] = atom
    if any(_is_empty(bounds, variable) for variable in {variable for variable, _ in added}):
        return None
    input_rows = [row for row in rows if not row.has_outputs]
    return _Parts(added, input_rows, [row for row in rows if row.has_outputs])


def _is_tighter(new: Bound, old: Bound | None) -> bool:
    if old is None or new.value == old.value:
        return old is None or new.strict > old.strict
    return (new.value < old.value) == new.is_upper


def _is_empty(bounds: Mapping[Side, Bound], variable: int) -> bool:
    lower, upper = bounds.get((variable, False)), bounds.get((variable, True))
    if lower is None or upper is None:
        return False
    return lower.value >= upper.value if lower.strict or upper.strict else lower.value > upper.value


def _is_mixed(group: _Group, common: _Parts) -> bool:
    conjunctions = (common.unsafe_rows, *group.unsafe.values())
    return any(row.has_inputs for rows in conjunctions for row in rows)


def _entries(group: _Group, common: _Parts, n_inputs: int, n_outputs: int) -> int:
    """At most how many numbers the case of `group` holds."""
    input_rows = len(common.input_rows) + len(group.inputs.input_rows)
    input_rows += len(common.bounds) + len(group.inputs.bounds) if input_rows else 2
    unsafe_rows = sum(len(common.unsafe_rows) + len(rows) for rows in group.unsafe.values())
    # A row takes far longer to fill in than a number, so it counts as at least 32.
    width = max(32, n_outputs + n_inputs * _is_mixed(group, common))
    return input_rows * max(32, n_inputs) + unsafe_rows * width


def _narrowed(ends: Floats, is_open: Booleans, bounds: Iterable[Bound]) -> tuple[Floats, Booleans]:
    """Copies of a box's lower and upper `ends` (2, inputs), and of which are open."""
    ends, is_open = ends.copy(), is_open.copy()
    for bound in bounds:
        place = int(bound.is_upper), bound.variable
        ends[place], is_open[place] = float(bound.value), bound.strict
    return ends, is_open


def _case(group: _Group, common: _Parts, ends: Floats, is_open: Booleans, n_outputs: int) -> Case:
    ends, is_open = _narrowed(ends, is_open, group.inputs.bounds.values())
    n_inputs, mixed = ends.shape[1], _is_mixed(group, common)
    domain: Box | Polyhedron
    if input_rows := common.input_rows + group.inputs.input_rows:
        domain, is_open = _polyhedron([*_as_rows(ends, is_open), *input_rows], n_inputs, 0)
    else:
        domain = Box(ends[0], ends[1])
    unsafe, strict = zip(
        *(
            _polyhedron(common.unsafe_rows + rows, n_inputs * mixed, n_outputs)
            for rows in group.unsafe.values()
        ),
        strict=True,
    )
    return Case(domain, unsafe, mixed, strict, read_only(is_open))


def _as_rows(ends: Floats, is_open: Booleans) -> Iterable[Row]:
    for side, variable in np.argwhere(np.isfinite(ends)).tolist():
        sign = 1.0 if side else -1.0
        yield Row((variable,), (sign,), sign * ends[side, variable] + 0.0, is_open[side, variable])


def _polyhedron(rows: list[Row], n_inputs: int, n_outputs: int) -> tuple[Polyhedron, Booleans]:
    """The rows over `n_inputs` inputs and then `n_outputs` outputs, and which are strict."""
    A = np.zeros((len(rows), n_inputs + n_outputs))
    for index, row in enumerate(rows):
        for variable, coefficient in zip(row.variables, row.coefficients, strict=True):
            A[index, variable if variable >= 0 else n_inputs + ~variable] = coefficient
    strict = np.array([row.strict for row in rows], dtype=bool)
    return Polyhedron(A, [row.offset for row in rows]), read_only(strict)
