"""Cumulative parameters and the canonical form, against the forward pass."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from polyhedra import random_network
from scipy.sparse import csr_array
from shared_files import shared

import conefold as cf
from conefold.cones import ConditioningWarning, cumulative_parameters, from_cumulative

pytestmark = pytest.mark.filterwarnings("error")


def points(net, n=100):
    return np.random.default_rng(0).normal(size=(n, net.n_inputs)) * 2


@pytest.mark.parametrize("widths", [(3, 2), (3, 3, 3, 3, 2), (6, 4, 3, 1), (5, 5, 2, 4)])
def test_cumulative_parameters_there_and_back(widths):
    net = random_network(widths)
    parameters, X = cumulative_parameters(net), points(net)
    linear = X
    for layer, (C, c) in zip(net.layers, parameters, strict=True):
        linear = linear @ layer.weight.T + layer.bias
        assert_allclose(X @ C.T + c, linear, atol=1e-11)
    for again, layer in zip(from_cumulative(parameters).layers, net.layers, strict=True):
        assert_allclose(again.weight, layer.weight, atol=1e-10)
        assert_allclose(again.bias, layer.bias, atol=1e-10)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ([([[1, 0]], 0), ([[1, 1]], 0)], "not combinations"),
        ([([[1], [2]], 0), ([[1]], 0)], "2 rows but rank 1"),
        ([([[1, 0]], 0), ([[1]], 0)], "one column for each input"),
        ([1, 2], "list of pairs"),
        ([], "list of pairs"),
    ],
)
def test_parameters_of_no_network_are_refused(parameters, message):
    with pytest.raises(cf.InputError, match=message):
        from_cumulative(parameters)


@pytest.mark.parametrize(
    ("weight", "bias", "x", "output", "size"),
    [([[1], [-1]], 0, [1], [1, 0], 2), ([[1, 1], [1, 1]], [0, -1], [0.25, 0.25], [0.5, 0], 3)],
)
def test_widening_and_rank_deficient_layers(weight, bias, x, output, size):
    form = cf.canonical(cf.Network([cf.Layer(weight, bias)]))
    assert form.trajectory(x).shape == (2, size)
    assert_allclose(form(x), output, atol=1e-15)


@pytest.mark.parametrize("seed", range(40))
def test_any_widths_and_ranks(seed):
    rng = np.random.default_rng(seed)
    widths = rng.integers(1, 7, size=rng.integers(2, 6)).tolist()
    layers, size = [], widths[0]
    for layer in random_network(widths, seed).layers:
        left, values, right = np.linalg.svd(layer.weight, full_matrices=False)
        rank = rng.integers(1, len(values) + 1)
        layers.append(cf.Layer(left[:, :rank] @ right[:rank], layer.bias, layer.slope))
        size = max(size, (sum(layer.weight.shape) - rank) * layer.can_cut.all())
    net = cf.Network(layers)
    form, X = cf.canonical(net), points(net)
    paths, values = form.trajectory(X), X
    assert paths.shape == (100, len(widths) - 1, size)
    assert_array_equal(paths[:, 0, : widths[0]], X)
    for stop, (cone, layer) in enumerate(zip(form.cones, net.layers, strict=False), start=1):
        values = layer(values)
        assert_allclose(cone.coordinates(paths[:, stop]), values, atol=1e-9)
    assert_allclose(form(X), net(X), atol=1e-9)
    assert_allclose(form.condition_numbers, [np.linalg.cond(cone.weight) for cone in form.cones])


def test_contracting_layers_use_the_pseudo_inverse_of_the_product():
    net = random_network((5, 4, 2, 1))
    paths = cf.canonical(net).trajectory(points(net))
    for stop, (C, c) in enumerate(cumulative_parameters(net)[:-1]):
        expected = (np.maximum(paths[:, stop] @ C.T + c, 0) - c) @ np.linalg.pinv(C).T
        assert_allclose(paths[:, stop + 1], expected, atol=1e-10)


def test_scalers_skips_sparse_layers_heads_and_clips():
    rng = np.random.default_rng(0)
    layers = [
        cf.Layer(csr_array(np.diag([2.0, 3, 4, 5])), 1, slope=1),
        cf.Layer(csr_array(rng.normal(size=(5, 4))), 1, slope=[0, 1, 0, 1, 0]),
        cf.Layer(rng.normal(size=(2, 5)), 1, slope=1),
        cf.Layer(csr_array(rng.normal(size=(3, 2))), 1),
    ]
    net = cf.Network(layers, head="softmax", input_shape=(2, 2))
    net = replace(net, clip=cf.Box([-1] * 4, 1))
    form, X = cf.canonical(net), points(net).reshape(-1, 2, 2)
    assert [cone.n_units for cone in form.cones] == [7, 3]
    assert_allclose(form(X), net(X), atol=1e-10)
    assert_allclose(form.logits(X[0]), net.logits(X[0]), atol=1e-10)


@pytest.mark.parametrize("depth", [10, 20, 40])
def test_depth_is_reported_when_it_makes_the_form_unreliable(depth):
    net = random_network([64] * (depth + 1) + [1])
    with pytest.warns(ConditioningWarning, match="ill-conditioned"):
        form = cf.canonical(net)
    with pytest.warns(ConditioningWarning, match="off by"):
        form(points(net))
    assert form.condition_numbers[-1] > 1e10


def test_other_slopes_are_refused_by_name():
    net = cf.Network([cf.Layer([[1]]), cf.Layer([[1], [2]], slope=[0, 0.2])])
    for call in (cf.canonical, cumulative_parameters, cf.ShallowBoundary):
        with pytest.raises(cf.InputError, match=r"layer 1 of the network has leaky 0\.2"):
            call(net)


def test_a_trained_controller():
    net = cf.load(shared("public/onnx/cartpole.onnx"))
    assert_allclose(cf.canonical(net)(points(net)), net(points(net)), atol=1e-8)
