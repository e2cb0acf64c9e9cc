"""One layer's dual basis, apex, projection and lift."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

import conefold as cf
from conefold.cones import ConditioningWarning

pytestmark = pytest.mark.filterwarnings("error")

SHAPES = [(1, 1), (1, 4), (2, 2), (3, 5), (6, 6), (40, 64), (100, 100)]


def random_layer(units, inputs, seed=0):
    rng = np.random.default_rng([units, inputs, seed])
    return rng.normal(size=(units, inputs)), rng.normal(size=units), rng.normal(size=(200, inputs))


def test_the_cone_in_the_papers_third_figure():
    edges = [[1 / 4, -1, 1 / 10], [1, 0, 1 / 4], [0, -1 / 2, 1]]
    cone = cf.Cone.from_edges([1, 1, 1], edges)
    assert_allclose(157 * cone.weight, [[20, -160, -80], [152, 40, 20], [-40, 6, 160]])
    assert_allclose(157 * cone.bias, [220, -212, -126])
    x = [0.5, -2.5, 3.95]
    assert_allclose(cone.coordinates(x), [2, -1, 3])
    assert_allclose(cone.project(x), [1.5, -2.5, 4.2])
    again = cf.Cone.from_layer(cone.layer)
    assert_allclose(again.edges, edges, atol=1e-15)
    assert_allclose(again.apex, [1, 1, 1])


def test_the_projection_is_oblique():
    cone = cf.Cone([[1, 0], [1, 1]], 0)
    assert cone.project([-1, 3]).tolist() == [0, 2]
    assert cone.sector([0, 3]).min() == 0  # on the cone, and nearer


def test_a_contracting_layer_drops_its_kernel():
    cone = cf.Cone([[1, 1]], [-2])
    assert_allclose(cone.edges, [[0.5, 0.5]])
    assert_allclose(cone.apex, [1, 1])
    assert_allclose(cone.project([3, 1]), [2, 2])
    assert_allclose(np.abs(cone.kernel), [[0.5**0.5] * 2])


def test_an_apex_outside_the_span_of_the_edges_is_not_recovered():
    assert cf.Cone.from_edges([1, 1], [[1, 0]]).apex.tolist() == [1, 0]


@pytest.mark.parametrize(("units", "inputs"), SHAPES)
def test_identities_of_the_projection(units, inputs):
    A, b, X = random_layer(units, inputs)
    cone, outputs = cf.Cone(A, b), np.maximum(X @ A.T + b, 0)
    images = cone.project(X)
    assert_allclose(images, (outputs - b) @ np.linalg.pinv(A).T, atol=1e-9)
    assert_allclose(images @ A.T + b, outputs, atol=1e-10)
    assert_allclose(cone.project(images), images, atol=1e-9)
    assert_array_equal(cone.sector(images), np.sign(outputs))
    rebuilt = cone.point(cone.coordinates(X)) + X @ cone.kernel.T @ cone.kernel
    assert_allclose(rebuilt, X, atol=1e-10)
    assert_allclose(cone.condition_number, np.linalg.cond(A))


def test_many_blocks_of_points_and_none():
    A, b, _ = random_layer(2, 300)
    X = np.random.default_rng(0).normal(size=(8000, 300))
    cone = cf.Cone(A, b)
    assert_allclose(cone.project(X) @ A.T + b, cone.layer(X), atol=1e-10)
    assert cone.project(X[:0]).shape == (0, 300)


@pytest.mark.parametrize("seed", range(20))
def test_zeros_in_the_weight_do_not_blur_the_faces(seed):
    A, _, X = random_layer(5, 5 + seed % 2, seed)
    A[2, 1:], A[4, 2:] = 0, 0
    cone = cf.Cone(A, 0)
    assert_array_equal(cone.sector(cone.project(X)), np.maximum(cone.sector(X), 0))


@pytest.mark.parametrize("inputs", [4, 7])
def test_scales_of_units_and_inputs_change_nothing(inputs):
    A, b, X = random_layer(4, inputs)
    units, scales = 10.0 ** np.array([-20, 0, 9, 30]), np.logspace(-9, 9, inputs)
    plain, scaled = cf.Cone(A, b), cf.Cone(units[:, None] * A / scales, units * b)
    assert_array_equal(scaled.sector(X * scales), plain.sector(X))
    images = scaled.project(X * scales)
    assert_allclose(scaled.coordinates(images) / units, plain.layer(X), atol=1e-10)


@pytest.mark.parametrize(
    ("weight", "bias", "x", "output", "size"),
    [
        ([[1], [-1]], 0, [1], [1, 0], 2),
        ([[1, 1], [1, 1]], [0, -1], [0.25, 0.25], [0.5, 0], 3),
        ([[0, 0]], 2, [3, 4], [2], 3),
    ],
)
def test_a_layer_without_a_dual_basis_is_lifted(weight, bias, x, output, size):
    with pytest.raises(cf.InputError, match=r"no dual basis.*Cone\.lifted"):
        cf.Cone(weight, bias)
    cone = cf.Cone.lifted(weight, bias)
    assert cone.n_coordinates == size
    assert_allclose(cone.coordinates(cone.project(x)), output, atol=1e-15)
    assert_array_equal(cone.layer.weight, weight)


@pytest.mark.parametrize(("units", "inputs", "rank"), [(9, 3, 3), (9, 3, 2), (3, 9, 2), (3, 9, 3)])
def test_the_lift_adds_orthonormal_columns(units, inputs, rank):
    left, b, _ = random_layer(units, rank)
    right, _, X = random_layer(rank, inputs)
    cone = cf.Cone.lifted(left @ right, b)
    added = cone.weight[:, inputs:]
    assert_allclose(added.T @ added, np.eye(units - rank), atol=1e-14)
    assert_allclose(added.T @ left, 0, atol=1e-13)
    assert_allclose(cone.coordinates(cone.project(X)), cone.layer(X), atol=1e-11)
    assert_array_equal(cone.project(cone.embed(X)), cone.project(X))


@pytest.mark.parametrize("make", [cf.Cone, cf.Cone.lifted, lambda A: cf.Cone.from_edges([0, 0], A)])
def test_ill_conditioning_is_reported(make):
    with pytest.warns(ConditioningWarning, match=r"4\.0e\+10.*5 correct digits") as caught:
        make([[1, 1], [1, 1 + 1e-10]])
    assert caught[0].filename == __file__


def test_a_sparse_weight_is_taken():
    assert cf.Cone(csr_array([[2.0, 0.0]]), [1]).apex.tolist() == [-0.5, 0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cf.Cone([1, 2], 0), "must be a matrix"),
        (lambda: cf.Cone([[1, np.nan]], 0), "NaN"),
        (lambda: cf.Cone(csr_array((9000, 9000))), "more than the limit"),
        (lambda: cf.Cone(np.eye(2)).project(np.zeros((4, 3))), "2 coordinates"),
        (lambda: cf.Cone(np.eye(2)).project(np.array([[0, np.inf]])), "infinite"),
        (lambda: cf.Cone.from_edges([0, 0], [[1, 1], [2, 2]]), "span only 1"),
        (lambda: cf.Cone.from_edges([0, 0], [[1], [2]]), "one edge a row"),
        (lambda: cf.Cone.from_layer(cf.Layer([[1]], slope=0.1)), "leaky 0.1"),
        (lambda: cf.Cone.from_layer(cf.Layer([[1]], slope=-1)), "absolute value"),
        (lambda: cf.Cone.from_layer(cf.Layer([[1]], slope=1)), "affine"),
        (lambda: cf.Cone.from_layer("model.onnx"), "expected a Layer"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(cf.InputError, match=message):
        call()
