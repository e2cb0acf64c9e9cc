"""The geometry of a network from its definitions, slowly and without any rounding.

Every float is taken as the rational number it is. There are no tolerances, bounds or warm starts:
each question becomes "do these inequalities have a solution?", asked afresh. Of conefold it uses
only the numbers stored in a network and a domain.

A *form* (a₁, …, aₙ, c) is the function a·x + c of the domain's coordinates.
"""

import math
from collections import defaultdict
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import product, starmap
from operator import mul
from typing import NamedTuple

import numpy as np

rational = np.frompyfunc(Fraction, 1, 1)


def primitive(form):
    """The positive multiple of a form whose entries are coprime integers."""
    common = math.lcm(*(entry.denominator for entry in form))
    return _coprime([entry.numerator * (common // entry.denominator) for entry in form])


def _coprime(whole):
    divisor = math.gcd(*whole)
    return tuple([entry // divisor for entry in whole] if divisor > 1 else whole)


def negated(form):
    return tuple(-entry for entry in form)


def dot(first, second):
    return sum(starmap(mul, zip(first, second, strict=True)))


def solve(rows, floors):
    """A positive multiple of some y with rows·y ≥ floors, or None.

    This is the least-index pivot rule, which cannot cycle, on integers over one denominator.
    """
    size = len(rows[0])
    columns = [[row[j] for row in rows] + [int(i == j) for i in range(size)] for j in range(size)]
    columns.append([-floor for floor in floors] + [0] * size)
    held_by, denominator = [-1] * size, 1  # the row that each column keeps tight, if any
    while True:
        broken = next((i for i in range(len(rows)) if columns[-1][i] < 0), None)
        if broken is None:
            return columns[-1][len(rows) :]
        rates = [column[broken] for column in columns]
        helpful = [j for j in range(size) if rates[j] > 0 or (rates[j] and held_by[j] < 0)]
        if not helpful:
            return None
        chosen = min(helpful, key=held_by.__getitem__)
        pivot = abs(rates[chosen])
        step = columns[chosen] if rates[chosen] > 0 else negated(columns[chosen])
        columns = [
            [(a * pivot - b * rate) // denominator for a, b in zip(column, step, strict=True)]
            for column, rate in zip(columns, rates, strict=True)
        ]
        columns[chosen], held_by[chosen], denominator = step, broken, pivot


def _pivot(form):
    return next(axis for axis, entry in enumerate(form) if entry)


def _eliminate(forms, equation):
    """Primitive forms that lack its first coordinate, and have the same signs where it holds."""
    axis = _pivot(equation)
    equation = equation if equation[axis] > 0 else negated(equation)
    return [
        _coprime([equation[axis] * a - form[axis] * b for a, b in zip(form, equation, strict=True)])
        for form in forms
    ]


@dataclass(frozen=True)
class Cell:
    """The points of `size` coordinates at which all `equations` are zero and all `rows` positive.

    Each equation fixes its first coordinate, which later equations and the rows do not use.
    """

    size: int
    equations: tuple = ()
    rows: tuple = ()

    @property
    def dimension(self):
        return self.size - len(self.equations)

    def reduce(self, form):
        """A form with the same signs on the cell that uses only its free coordinates."""
        form = primitive(form)
        for equation in self.equations:
            (form,) = _eliminate([form], equation)
        return form

    def where(self, *forms):
        """The part on which the forms are positive."""
        rows = dict.fromkeys([*self.rows, *map(self.reduce, forms)])
        return Cell(self.size, self.equations, tuple(rows))

    def on(self, form):
        """The part of the closed cell on which the form is zero, without its rim."""
        equation = self.reduce(form)
        rows = dict.fromkeys(filter(any, _eliminate(self.rows, equation)))
        return Cell(self.size, (*self.equations, equation), tuple(rows))

    @cached_property
    def witness(self):
        """A positive multiple of (x, 1) for an x at which the rows are positive, or None."""
        return solve([(0,) * self.size + (1,), *self.rows], [1] * (len(self.rows) + 1))

    def __bool__(self):
        return self.witness is not None

    def split(self, form):
        """The parts (cell, sign) on which the form keeps its sign, the negative one first."""
        form = self.reduce(form)
        if not any(form):
            return [(self, 0)]
        below, above = self.where(negated(form)), self.where(form)
        seen = dot(form, self.witness)
        if (seen < 0 or below) and (seen > 0 or above):
            return [(below, -1), (above, 1)]
        return [(self, 1 if seen > 0 else -1)]

    def holds(self, point):
        """Whether the rows are strictly positive at the point. Equations are not checked."""
        lifted = primitive([*map(Fraction, point), 1])
        return all(dot(row, lifted) > 0 for row in self.rows)

    @cached_property
    def facets(self):
        """{row: facet}, for the rows that the cell cannot do without."""
        faces = {row: self.on(row) for row in self.rows if any(row[:-1])}
        return {row: face for row, face in faces.items() if face}

    @cached_property
    def vertices(self):
        """The set of its corners, which is empty if it holds a whole line."""
        if self.dimension:
            return set().union(*(facet.vertices for facet in self.facets.values()))
        point = [Fraction(0)] * self.size + [1]
        for equation in reversed(self.equations):
            point[_pivot(equation)] = -dot(equation, point) / equation[_pivot(equation)]
        return {tuple(point[:-1])}

    @cached_property
    def shadow(self):
        """The volume of its projection on the free coordinates: a sum of pyramids over facets."""
        if not self.dimension:
            return Fraction(1)
        bases = {row: facet.shadow for row, facet in self.facets.items()}
        if len(bases) <= self.dimension or math.inf in bases.values():
            return math.inf
        pyramids = (Fraction(row[-1], abs(row[_pivot(row)])) * bases[row] for row in bases)
        return sum(pyramids) / self.dimension

    @property
    def volume(self):
        """Its volume in its own dimension. Only the final square root is rounded."""
        stretch, normals = Fraction(1), []
        for equation in self.equations:
            normal = rational(np.array(equation[:-1], object)) / equation[_pivot(equation)]
            for earlier in normals:
                normal = normal - earlier * dot(normal, earlier) / dot(earlier, earlier)
            normals.append(normal)
            stretch *= dot(normal, normal)
        return float(self.shadow) * math.sqrt(stretch)


class Part(NamedTuple):
    """A region, or the part of one that a class wins. `outputs` has a form for each logit."""

    pattern: tuple
    cell: Cell
    outputs: np.ndarray
    winner: int = 0


class Piece(NamedTuple):
    """A piece of a boundary. `patterns` has its region, or the two on either side of its fold."""

    patterns: frozenset
    classes: tuple
    cell: Cell


def domain_cell(domain):
    """The relative interior of a box, polyhedron or slice, in the domain's coordinates."""
    domain = getattr(domain, "within", domain)
    if hasattr(domain, "lower"):
        axes = np.eye(len(domain.lower))
        A, b = np.vstack([-axes, axes]), np.append(-domain.lower, domain.upper)
    else:
        A, b = domain.A, domain.b
    walls = [primitive(row) for row in rational(np.column_stack([-A, b])[np.isfinite(b)])]
    cell = Cell(A.shape[1])
    closed = [(0,) * cell.size + (1,), *walls], [1] + [0] * len(walls)
    if solve(*closed) is None:
        raise ValueError("the domain is empty")
    for wall in walls:
        if any(cell.reduce(wall)) and solve([*closed[0], wall], [*closed[1], 1]) is None:
            cell = cell.on(wall)
    return cell.where(*(wall for wall in walls if any(cell.reduce(wall))))


def regions(net, domain):
    """The regions as `Part`s, sorted by pattern."""
    whole = domain_cell(domain)
    if hasattr(domain, "directions"):
        inputs = np.column_stack([domain.directions.T, domain.origin])
    else:
        inputs = np.eye(whole.size, whole.size + 1)
    parts = [Part((), whole, rational(inputs))]
    for layer in net.layers:
        weight = layer.weight.toarray() if layer.is_sparse else layer.weight
        weight, bias, slopes = rational(weight), rational(layer.bias), rational(layer.slope)
        parts = [new for part in parts for new in _through_layer(part, weight, bias, slopes)]
    return sorted(parts, key=lambda part: part.pattern)


def _through_layer(part, weight, bias, slopes):
    forms = weight @ part.outputs
    forms[:, -1] += bias
    branches = [(part.pattern, part.cell, [])]
    for form, slope in zip(forms, slopes, strict=True):
        if slope == 1:
            branches = [(pattern, cell, [*done, form]) for pattern, cell, done in branches]
            continue
        branches = [
            ((*pattern, sign > 0), side, [*done, form if sign > 0 else slope * form])
            for pattern, cell, done in branches
            for side, sign in cell.split(form)
        ]
    return [Part(pattern, cell, np.array(done)) for pattern, cell, done in branches]


def shared_facets(parts):
    """{(i, j): facet} for each two parts i < j that meet in a face of one dimension less."""
    owners, shared = defaultdict(list), {}
    for index, part in enumerate(parts):
        for row, facet in part.cell.facets.items():
            owners[row].append((index, facet, set(map(negated, facet.rows))))
    for row, owned in owners.items():
        for (i, near, beyond), (j, far, _) in product(owned, owners.get(negated(row), [])):
            if i < j and beyond.isdisjoint(far.rows) and (face := near.where(*far.rows)):
                shared[i, j] = face
    return shared


def level_set(parts, output, level, sign=1, rims=False):
    """The pieces on which a logit equals the level. Class 1 is where sign·(logit − level) > 0.

    With `rims`, the facets between a plateau and class 1 are pieces too.
    """
    sides, flat, pieces = [], set(), []
    for part in parts:
        excess = sign * part.outputs[output]
        excess[-1] -= sign * Fraction(level)
        for cell, side in part.cell.split(excess):
            sides.append(Part(part.pattern, cell, side * excess, int(side > 0)))
            if side == 0:
                flat.add(len(sides) - 1)
                pieces.append(Piece(frozenset([part.pattern]), (0, 0), cell))

    walled = {i for i, side in enumerate(sides) if _at_level(side) in side.cell.facets}
    for (i, j), face in shared_facets(sides).items():
        if any(face.reduce(sides[i].outputs)):
            continue
        walled -= {i, j}
        if flat.isdisjoint((i, j)) or (rims and sides[i].winner != sides[j].winner):
            pieces.append(_between(sides[i], sides[j], face))
    for side in (sides[i] for i in walled):
        pieces.append(Piece(frozenset([side.pattern]), (0, 1), side.cell.facets[_at_level(side)]))
    return pieces


def _at_level(side):
    return side.cell.reduce(side.outputs)


def decision_boundary(parts, decision="max"):
    """The pieces across which the winning class changes."""
    sign = 1 if decision == "max" else -1
    if len(parts[0].outputs) == 1:
        return level_set(parts, 0, 0, sign, rims=True)
    won = []
    for part in parts:
        for winner, score in enumerate(sign * part.outputs):
            leads = [part.cell.reduce(score - rival) for rival in sign * part.outputs]
            cell = part.cell.where(*leads[:winner], *filter(any, leads[winner:]))
            if cell:
                won.append(part._replace(cell=cell, winner=winner))
    shared = shared_facets(won).items()
    return [_between(won[i], won[j], f) for (i, j), f in shared if won[i].winner != won[j].winner]


def _between(first, second, face):
    classes = tuple(sorted([first.winner, second.winner]))
    return Piece(frozenset([first.pattern, second.pattern]), classes, face)
