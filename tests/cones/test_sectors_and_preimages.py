"""Sectors and preimages, against the layer's forward pass and against linear programs."""

from itertools import islice, product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from polyhedra import assert_forms_agree, random_cone

import conefold as cf
from conefold.cones import Ball

pytestmark = pytest.mark.filterwarnings("error")

SHAPES = [(1, 1), (2, 2), (3, 3), (2, 4)]


def names(sectors):
    return sorted(tuple(sector.signs.tolist()) for sector in sectors)


def test_sectors_by_dimension():
    assert random_cone(3, 3).sectors.counts == {0: 1, 1: 6, 2: 12, 3: 8}
    assert random_cone(2, 5).sectors.counts == {3: 1, 4: 4, 5: 4}
    assert len(list(random_cone(3, 3).sectors.of_dimension(2))) == 12
    assert random_cone(3, 3).sectors.of_dimension(4).is_empty


@pytest.mark.parametrize(("units", "inputs"), SHAPES)
def test_the_sectors_partition_space(units, inputs):
    cone = random_cone(units, inputs)
    assert names(cone.sectors) == sorted(product((-1, 0, 1), repeat=units))
    X = cone.sectors.sample(600, seed=0)
    assert len(np.unique(cone.sector(X), axis=0)) == 3**units
    assert_array_equal(sum(sector.contains(X) for sector in cone.sectors), 1)


@pytest.mark.parametrize(("units", "inputs"), SHAPES)
def test_order_closure_boundary_and_image(units, inputs):
    cone = random_cone(units, inputs)
    everything = list(cone.sectors)
    X = np.vstack([sector.sample(1, seed=0) for sector in everything])
    for sector in everything:
        below = [all((other.signs == 0) | (other.signs == sector.signs)) for other in everything]
        assert [other <= sector for other in everything] == below
        assert sector.closure.contains(X).tolist() == below
        assert sector.polyhedron.contains(X).tolist() == below
        assert set(sector.boundary) == {other for other in everything if other < sector}
        assert set(sector.closure) - set(sector.boundary) == {sector}
        assert len(sector.closure) == 2 ** np.count_nonzero(sector.signs)
        points = sector.sample(20, seed=1)
        assert np.linalg.matrix_rank(points - points[0], tol=1e-9) == sector.dimension
        assert not sector.boundary.contains(points).any()
        assert_array_equal(np.sign(cone.layer(points).round(9)), [sector.image.signs] * 20)
    for sector in everything[::4]:
        assert_forms_agree(sector.closure)


def test_the_forward_cone_stays_and_the_backward_cone_collapses():
    cone = random_cone(4, 4)
    X = cone.forward.sample(50, seed=0)
    assert_allclose(cone.project(X), X, atol=1e-11)
    assert_allclose(cone.project(cone.backward.sample(50, seed=0)), [cone.apex] * 50, atol=1e-11)


def test_preimages_of_the_open_and_closed_faces():
    cone = random_cone(4, 5)
    X = cone.sectors.sample(500, seed=0)
    outputs = cone.layer(X).round(9)
    for face in cone.orthant.forward:
        size = int(face.signs.sum())
        found, closed = cone.preimage(face), cone.preimage(face.closure)
        assert (len(found), len(closed)) == (2 ** (4 - size), 3**size * 2 ** (4 - size))
        assert {sector.image for sector in found} == {face}
        assert_array_equal(found.contains(X), face.contains(outputs))
        assert_array_equal(closed.contains(X), face.closure.contains(outputs))
    assert_forms_agree(cone.preimage(cone.orthant.sectors[1, 0, 1, 0].closure))
    assert cone.preimage(cone.orthant.sectors[1, -1, 0, 0]).is_empty


def test_counts_and_preimages_at_a_width_beyond_enumeration():
    cone = random_cone(200, 220)
    assert cone.sectors.count == 3**200
    assert [sector.dimension for sector in islice(cone.sectors, 3)] == [20, 21, 21]
    x = np.random.default_rng(0).normal(size=220)
    y, sector = cone.layer(x), cone.sectors[cone.sector(x)]
    assert sector.boundary.count == 2**200 - 1
    assert sector.boundary.contains(sector.boundary.sample(20, seed=0)).all()
    for outputs in (y, sector.image, Ball(y, 0.5), cf.Box(y - 0.1, y + 0.1)):
        found = cone.preimage(outputs)
        assert found.contains(x)
        assert not found.contains(-x)
        assert found.contains(found.sample(3, seed=0)).all()
    assert next(iter(found)).dimension == 220


@pytest.mark.parametrize("y", [[1, 2, 3], [0, 2, 0], [0, 0, 0]])
@pytest.mark.parametrize("inputs", [3, 5])
def test_preimage_of_a_point(y, inputs):
    cone = random_cone(3, inputs)
    fibre = cone.preimage(y)
    assert fibre.dimension == inputs - np.count_nonzero(y)
    assert fibre.is_bounded == (fibre.dimension == 0)
    X = fibre.sample(30, seed=0)
    assert_allclose(cone.layer(X), [y] * 30, atol=1e-12)
    assert fibre.contains(X).all()
    assert not cone.preimage(np.add(y, 1e-6)).contains(X).any()
    assert_forms_agree(fibre)


def test_a_negative_output_has_no_preimage():
    fibre = random_cone(2, 2).preimage([1, -1e-30])
    assert (fibre.is_empty, fibre.vertices.shape) == (True, (0, 2))
    near = fibre.cone.preimage([1, 0]).vertices
    assert not fibre.contains(near).any()
    assert not fibre.polyhedron.contains(near).any()


@pytest.mark.parametrize("seed", range(4))
def test_preimage_of_a_polyhedron(seed):
    rng, cone = np.random.default_rng(seed), random_cone(3, 3 + seed % 2, seed)
    outputs = cf.Polyhedron(rng.normal(size=(3, 3)), rng.uniform(0.2, 2, size=3))
    found, X = cone.preimage(outputs), cone.point(rng.normal(size=(2000, 3)))
    expected = outputs.contains(cone.layer(X))
    assert 0 < expected.sum() < len(X)
    assert_array_equal(found.contains(X), expected)
    assert_array_equal(sum(cell.contains(X) for cell in found), expected)
    assert outputs.contains(cone.layer(found.sample(50, seed=0))).all()
    for cell in found:
        assert_forms_agree(cell)


@pytest.mark.parametrize(
    ("outputs", "dimensions"),
    [
        (cf.Polyhedron([[1, 1], [-1, -1]], [1, -1]), [1, 1, 1]),
        (cf.Polyhedron([[-1, 1], [-1, -1]], [-1, -1]) & cf.Box([0, -9], [2, 9]), [2, 2]),
        (cf.Polyhedron([[1, -1], [-1, -1]], [1, -1]) & cf.Box([0.5, 0], [2, 2]), [1, 2]),
        (cf.Box([-1, -1], [0, 0]), [2]),
        (cf.Box([1, 0], [1, 0]), [1]),
        (cf.Box([-2, 0], [-1, 1]), []),
    ],
)
def test_thin_and_touching_polyhedra(outputs, dimensions):
    cone = random_cone(2, 2)
    for found in (cone.preimage(outputs), cf.cones.pull_back(cone.layer, outputs)):
        assert sorted(cell.dimension for cell in found) == dimensions
        assert found.is_empty == (not dimensions)
        for cell in found:
            assert found.contains(cell.sample(20, seed=0)).all()
            assert_forms_agree(cell)


@pytest.mark.parametrize("centre", [[2, 2], [0.5, 0.2], [-0.6, 1], [-0.6, -0.8]])
def test_preimage_of_a_ball(centre):
    cone, ball = random_cone(2, 3), Ball(centre, 1)
    X = cone.point(np.random.default_rng(0).normal(size=(500, 2)) * 2)
    by_test = cone.preimage(ball.contains, within=cf.Box(-4, 4))
    for found in (cone.preimage(ball), by_test):
        assert_array_equal(found.contains(X), ball.contains(cone.layer(X)))
        samples = found.sample(300, seed=0)
        assert np.linalg.norm(cone.layer(samples) - centre, axis=1).max() <= 1 + 1e-9
        patterns = [np.unique(cone.sector(Z) > 0, axis=0) for Z in (samples, X[found.contains(X)])]
        assert_array_equal(*patterns)


CONE = random_cone(2, 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: CONE.sectors[1, 2], "each −1, 0 or 1"),
        (lambda: CONE.forward[1, -1], "not among these"),
        (lambda: [0, 0] in CONE.forward, "contains"),
        (lambda: CONE.sectors[1, 1].boundary.rays, "not form a convex set"),
        (lambda: CONE.sectors[0, 0].boundary.sample(1), "empty"),
        (lambda: list(random_cone(50, 50).sectors), r"use \.count"),
        (lambda: CONE.sectors.sample(-1), "number of samples"),
        (lambda: CONE.sectors.sample(1, seed="x"), "seed"),
        (lambda: CONE.preimage(CONE.forward), r"sector\.image"),
        (lambda: CONE.preimage(CONE.orthant.sectors[1, 1].boundary), "each one's preimage"),
        (lambda: CONE.preimage([[1, 2], [3, 4]]), "one point"),
        (lambda: CONE.preimage(cf.Box([0] * 3, 1)), "3 coordinates"),
        (lambda: CONE.preimage(Ball([-3, 0], 1)).sample(1), "empty"),
        (lambda: CONE.preimage(cf.Box(-2, -1)).sample(1), "empty"),
        (lambda: Ball([0], -1), "radius"),
        (lambda: CONE.preimage(lambda Y: Y[:, 0] < 1).sample(1), "need a box"),
        (lambda: CONE.preimage(lambda Y: Y < 1).contains([0, 0]), "for each row"),
        (lambda: CONE.preimage(lambda Y: Y[:, 0] < 0, within=cf.Box(0, 1)).sample(1), "only 0"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(cf.InputError, match=message):
        call()
