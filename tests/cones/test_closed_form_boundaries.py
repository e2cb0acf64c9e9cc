"""The shallow boundary and the backward recursion, against the forward search."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from polyhedra import assert_forms_agree, random_network

import conefold as cf
from conefold.cones import hidden_boundaries, pull_back

pytestmark = pytest.mark.filterwarnings("error::conefold.cones.ConditioningWarning")

TRIPOD = [[1, 0], [0, 1], [-1, -1]]


def shallow(w, A=None, b=0.0, beta=-1.0, **options):
    A = np.eye(len(w)) if A is None else A
    return cf.Network.from_arrays([A, [w]], [b, beta], **options)


def with_signs(n, m, inputs=None, seed=0):
    """A random network with m negative intersection values, and either sign of the bias."""
    rng = np.random.default_rng([n, m, seed])
    w = rng.permutation(np.where(np.arange(n) < m, -1, 1)) * rng.uniform(0.5, 2, n)
    sign = rng.choice([-1, 1])
    return shallow(sign * w, rng.normal(size=(n, inputs or n)), rng.normal(size=n), -sign * 0.7)


def contested_network(widths, seed):
    """A random network whose outputs average 0 near the origin, so that it has a boundary."""
    net = random_network(widths, seed)
    *hidden, last = net.layers
    mean = net(np.random.default_rng(seed).normal(size=(50, widths[0])) * 3).mean(axis=0)
    return cf.Network([*hidden, cf.Layer(last.weight, last.bias - mean, slope=1)])


def patterns(pieces):
    return sorted(tuple(piece.pattern.tolist()) for piece in pieces)


@pytest.mark.parametrize(
    ("n", "inputs", "counts"),
    [(2, 2, [3, 2]), (3, 3, [7, 6, 4]), (3, 5, [7, 6, 4]), (4, 4, [15, 14, 12, 8])],
)
def test_counts_of_pieces(n, inputs, counts):
    found = [cf.ShallowBoundary(with_signs(n, m, inputs)) for m in range(n + 1)]
    assert [boundary.n_pieces for boundary in found] == [*counts, 0]
    assert [boundary.m for boundary in found] == list(range(n + 1))


@pytest.mark.parametrize(("n", "m"), [(n, m) for n in range(1, 9) for m in range(n + 1)])
def test_the_search_finds_the_same_pieces(n, m):
    net = with_signs(n, m)
    boundary, searched = cf.ShallowBoundary(net), list(cf.boundary(net))
    units = sorted(tuple(np.flatnonzero(piece.pattern)) for piece in searched)
    assert units == sorted(piece.units for piece in boundary.pieces())
    assert len(units) == boundary.n_pieces
    for theirs in searched[:: 1 + len(searched) // 6]:
        ours = boundary.piece(theirs.pattern)
        directions = ours.rays / np.linalg.norm(ours.rays, axis=1, keepdims=True)
        for first, second in ((ours.vertices, theirs.vertices), (directions, theirs.rays)):
            assert first.shape == second.shape
            distances = np.linalg.norm(first[:, None] - second, axis=2)
            assert np.all(distances.min(axis=1, initial=np.inf) < 1e-7)


@pytest.mark.parametrize(("n", "m", "inputs"), [(1, 0, 1), (3, 0, 3), (3, 1, 3), (3, 2, 4)])
def test_each_piece_in_both_forms(n, m, inputs):
    net = with_signs(n, m, inputs)
    boundary = cf.ShallowBoundary(net)
    for piece in boundary.pieces():
        assert_forms_agree(piece)
        X = piece.sample(10, seed=0)
        assert_allclose(net(X), 0, atol=1e-11)
        assert boundary.contains(X).all()
        assert not boundary.contains(X + 1e-6 * piece.normal).any()
        assert_array_equal(net.predict(X + 1e-7 * piece.normal), 1)
        assert piece.is_bounded == (not len(piece.rays) and not len(piece.lines))
        assert piece.core_is_bounded == (len(piece.rays) == n - len(piece.units))


@pytest.mark.parametrize(
    ("w", "side"),
    [
        ([1, 1, 1], "apex"),
        ([-1, -1, 1], "opposite"),
        ([-1, 1, 1], None),
        ([-1, 1], "opposite"),
        ([1, 0], "both"),
    ],
)
def test_which_side_is_convex(w, side):
    net = shallow(w)
    boundary = cf.ShallowBoundary(net)
    assert boundary.convex_side == side
    P, Q = np.random.default_rng(0).normal(size=(2, 20000, len(w))) * 3
    for name, label in (("apex", boundary.apex_class), ("opposite", 1 - boundary.apex_class)):
        both = (net.predict(P) == label) & (net.predict(Q) == label)
        assert np.all(net.predict((P + Q)[both] / 2) == label) == (side in (name, "both"))


def test_the_papers_cone_with_an_output():
    cone = cf.Cone.from_edges([1, 1, 1], [[1 / 4, -1, 1 / 10], [1, 0, 1 / 4], [0, -1 / 2, 1]])
    boundary = cf.ShallowBoundary(shallow([0.5, -1, 2], cone.weight, cone.bias))
    assert (boundary.intersection_values.tolist(), boundary.n_pieces) == ([2, -1, 0.5], 6)
    assert_allclose(boundary.piece([0, 1, 2]).vertices, [[1.5, -1, 1.2], [1, 0.75, 1.5]])
    columns = [[1, 0, 0.25], [0, -0.25, 0.5], [0.5, -2, 0.2]]
    assert_allclose(boundary.canonical_map().weight.T, columns, atol=1e-15)


@pytest.mark.parametrize(("n", "m", "inputs"), [(1, 0, 2), (4, 2, 4), (4, 1, 6), (30, 11, 30)])
def test_maps_between_equivalent_boundaries(n, m, inputs):
    first, second = (with_signs(n, m, inputs, seed) for seed in (0, 1))
    boundary, other = cf.ShallowBoundary(first), cf.ShallowBoundary(second)
    U = np.random.default_rng(0).normal(size=(50, n))
    height = np.maximum(U, 0) @ np.where(np.arange(n) < m, -1, 1) - 1
    X = boundary.canonical_map()(U)
    assert_allclose(first(X)[:, 0], -first.layers[1].bias * height, atol=1e-9)
    assert_allclose(boundary.canonical_map(inverse=True)(X), U, atol=1e-9)
    on_canonical = cf.ShallowBoundary.canonical(n, m).sample(50, seed=0)
    assert_allclose(first(boundary.canonical_map()(on_canonical)), 0, atol=1e-9)
    there, back, X = boundary.map_to(other), other.map_to(boundary), boundary.sample(50, seed=0)
    assert_allclose(second(there(X)), 0, atol=1e-8)
    assert_allclose(back(there(X)), X, atol=1e-7)


def test_a_width_beyond_enumeration():
    net = with_signs(300, 120, 310)
    boundary = cf.ShallowBoundary(net)
    assert boundary.n_pieces == 2**300 - 2**120
    piece = boundary.piece(range(0, 300, 2))
    assert_allclose(net(np.vstack([piece.vertices, piece.vertices[0] + piece.rays])), 0, atol=1e-9)
    assert [len(piece.units) for piece in islice(boundary.pieces(), 179, 181)] == [1, 2]


def test_units_that_the_output_ignores():
    net = shallow([1, 1, 0])
    boundary = cf.ShallowBoundary(net)
    assert (boundary.n_pieces, boundary.n_cells, len(cf.boundary(net))) == (3, 6, 6)
    assert boundary.intersection_values.tolist() == [1, 1, np.inf]
    assert boundary.piece([0, 2]).units == (0,)
    assert cf.ShallowBoundary(shallow([1, 0, -1], TRIPOD)).n_pieces == 2


@pytest.mark.parametrize("decision", ["max", "min"])
def test_two_outputs_heads_levels_and_scalers(decision):
    plain = random_network((3, 3, 2), seed=1)
    scaler = cf.Layer(np.diag([1e-6, 1, 1e6]), 3.0, slope=1)
    net = cf.Network([scaler, *plain.layers], head="softmax", decision=decision)
    boundary = cf.ShallowBoundary(net)
    assert boundary.n_pieces == len(cf.boundary(net)) > 0
    assert boundary.apex_class == net.predict(boundary.cone.apex)
    assert_allclose(net(boundary.sample(20, seed=0)), 0.5)
    assert_allclose(net(cf.ShallowBoundary(net, output=0, level=0.4).sample(20, 0))[:, 0], 0.4)
    X = cf.ShallowBoundary(net, output=1, level=2, logits=True).sample(20, seed=0)
    assert_allclose(net.logits(X)[:, 1], 2)


@pytest.mark.parametrize(
    ("net", "cause"),
    [
        (shallow([1, -1], beta=0), "bias is 0"),
        (shallow([0, 0]), "constant"),
        (shallow([1, 1, 1], TRIPOD), "3 units have only rank 2"),
        (shallow([1, 1], [[1, 1], [2, 2]]), "only rank 1"),
        (shallow([1], clip=cf.Box([0], [1])), "clips"),
        (random_network((2, 2, 2, 1)), "has 2"),
        (random_network((2, 1)), "has 0"),
        (random_network((2, 2, 3)), "not 3"),
        (cf.Network([cf.Layer(np.eye(2)), cf.Layer([[1, 1]], -1)]), "last one's included"),
        (cf.Network([cf.Layer(np.eye(2), 0, [0, 1]), cf.Layer([[1, 1]], -1, 1)]), "skip"),
    ],
)
def test_outside_the_assumptions_the_search_is_recommended(net, cause):
    with pytest.raises(cf.InputError, match=rf"{cause}.*cf\.boundary"):
        cf.ShallowBoundary(net)


SADDLE = cf.ShallowBoundary.canonical(3, 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: SADDLE.piece([0]), "no piece there"),
        (lambda: SADDLE.piece([]), "no piece there"),
        (lambda: SADDLE.piece([3]), "from 0 to 2"),
        (lambda: SADDLE.piece([True, True]), "needs 3"),
        (lambda: SADDLE.map_to(cf.ShallowBoundary.canonical(3, 2)), "not equivalent"),
        (lambda: cf.ShallowBoundary.canonical(3, 3), "m < n"),
        (lambda: cf.ShallowBoundary(shallow([-1])).sample(1), "empty"),
        (
            lambda: cf.ShallowBoundary(random_network((2, 2, 2)), level=1),
            "a level needs one of them",
        ),
        (lambda: pull_back(cf.Layer([[1]]), np.ones(1)), r"Box\(y, y\)"),
        (lambda: pull_back(cf.Layer([[1]]), [1.0]), r"Box\(y, y\)"),
        (lambda: pull_back(cf.Layer([[1]], slope=0.1), cf.Box(0, 1)), "leaky"),
        (lambda: hidden_boundaries(shallow([1]), timeout="soon"), "seconds"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(cf.InputError, match=message):
        call()


def test_a_widening_layer_can_close_the_boundary():
    hexagon = hidden_boundaries(shallow([1, 1, 1], TRIPOD))[0]
    assert len(hexagon) == 6
    assert all(cell.is_bounded and len(cell.vertices) == 2 for cell in hexagon)
    assert hidden_boundaries(shallow([1, 1, 1], TRIPOD, [0, 0, 2]))[0].is_empty


def test_cells_of_a_deep_boundary_may_share_a_line():
    net = cf.Network.from_arrays([np.eye(2), np.eye(2), [[1, 1]]], [0, -1, -1])
    cells = hidden_boundaries(net)[0]
    assert len(cells) == 5
    assert len({tuple(cell.polyhedron.A[-1]) for cell in cells}) == 3
    X = [[2, -3], [2, 0.5], [1.5, 1.5], [1.5, 1]]
    assert cells.contains(X).tolist() == [True, True, True, False]


def test_plateaus_are_flagged_and_mere_points_are_not_counted():
    cells = hidden_boundaries(shallow([1, -1], beta=0))[0]
    assert (len(cells), [cell.pattern.any() for cell in cells.plateaus]) == (2, [False])
    touching = hidden_boundaries(shallow([1, 1, 1], TRIPOD, beta=0))[0]
    assert (len(touching), [cell.vertices.tolist() for cell in touching.thin]) == (0, [[[0, 0]]])
    assert touching.contains([0, 0])
    assert len(pull_back(cf.Layer(np.eye(2)), touching).plateaus) == 1


@pytest.mark.parametrize(
    ("widths", "seed"),
    [((2, 4, 3, 1), 1), ((2, 2, 2, 2, 2), 2), ((3, 2, 4, 1), 0), ((3, 3, 3), 0), ((1, 4, 2, 2), 1)],
)
def test_the_backward_recursion_agrees_with_the_search(widths, seed):
    net = contested_network(widths, seed)
    views = hidden_boundaries(net)
    assert len(views[0]) > 0
    for depth, view in enumerate(views):
        rest = cf.Network(net.layers[depth:])
        searched = {(tuple(p.pattern), p.classes): p for p in cf.boundary(rest)}
        assert sorted(searched) == sorted((tuple(cell.pattern), cell.classes) for cell in view)
        for cell in list(view)[:3]:
            assert_forms_agree(cell)
            walls = searched[tuple(cell.pattern), cell.classes].polyhedron
            assert np.all(cell.sample(5, seed=0) @ walls.A.T <= walls.b + 1e-9)
    assert patterns(pull_back(net.layers[0], views[1])) == patterns(views[0])


def test_the_recursion_takes_skips_levels_and_clips():
    first, last = random_network((2, 3, 1), seed=3).layers
    net = cf.Network([cf.Layer(first.weight, first.bias, [0, 1, 0]), last], head="tanh")
    for clip in (None, cf.Box([-1, -1], [1, 1])):
        net, level = replace(net, clip=clip), float(net([0.1, 0.2])[0])
        view = hidden_boundaries(net, level=level)[0]
        assert patterns(view) == patterns(cf.boundary(net, level=level))
        assert_allclose(net(view.sample(20, seed=0)), level)


def test_the_recursion_ignores_the_scale_of_units_and_inputs():
    net = random_network((2, 4, 3, 1), 1)
    scales = [10.0 ** np.linspace(-6, 7, size) for size in (2, 4, 3)] + [np.ones(1)]
    layers = [
        cf.Layer(after[:, None] * layer.weight / before, after * layer.bias, layer.slope)
        for layer, before, after in zip(net.layers, scales, scales[1:], strict=False)
    ]
    assert patterns(hidden_boundaries(cf.Network(layers))[0]) == patterns(cf.boundary(net))


def test_a_partial_answer_is_an_error():
    with pytest.raises(cf.Incomplete, match="last 1 of 3"):
        hidden_boundaries(random_network((2, 4, 3, 1)), timeout=0)
    with pytest.raises(cf.Incomplete):
        pull_back(cf.Layer(np.eye(30)), cf.Box(-1, 1), timeout=0)
