"""Ranges and Lipschitz constants, against enumeration and a mixed-integer program."""

from dataclasses import replace

import big_m
import numpy as np
import oracle
import pytest
import specimens

import conefold as cf

BOX = cf.Box(-1, 1)
NET = specimens.random(np.random.default_rng(0), [2, 5, 2])


@pytest.mark.parametrize(
    ("kind", "domain", "dimension"),
    [
        *[("random", "cube", 3), ("mixed", "polytope", 2), ("rescaled", "oblique_slice", 2)],
        *[("final_relu", "flat_polyhedron", 2), ("sparse", "thin", 3), ("leaky", "far", 2)],
    ],
)
@pytest.mark.parametrize("seed", [3])
def test_against_every_vertex(kind, domain, dimension, seed):
    net, where = specimens.case(kind, domain, dimension, seed, outputs=2, hidden=(7, 6, 6))
    values, slopes = [], []
    for region in cf.regions(net, where):
        values += list(region.vertices @ region.weight.T + region.bias)
        slopes += list(region.rays @ region.weight.T)
    slopes, slack = np.reshape(slopes, (-1, 2)), 1e-9 * np.abs(values).max()
    lower = np.where((slopes < -1e-9).any(axis=0), -np.inf, np.min(values, axis=0))
    upper = np.where((slopes > 1e-9).any(axis=0), np.inf, np.max(values, axis=0))
    for cell, workers in (("vertices", 3), ("simplex", 2)):
        found = cf.output_range(net, where, cell=cell, workers=workers)
        np.testing.assert_allclose([found.lower, found.upper], [lower, upper], 0, slack)


@pytest.mark.parametrize(("kind", "size"), [("random", 4), ("mixed", 7), ("leaky", 20)])
def test_against_a_mixed_integer_program(kind, size):
    net = specimens.NETWORKS[kind](np.random.default_rng(size), [size, 9, 8, 2])
    box = cf.Box(-2 / size, 2 / size)
    found = cf.output_range(net, box, output=1)
    expected = -big_m.maximum(net, box, [0, -1]), big_m.maximum(net, box, [0, 1])
    assert (found.lower, found.upper) == pytest.approx(expected, abs=1e-5)
    assert net([found.argmin, found.argmax])[:, 1] == pytest.approx([found.lower, found.upper])


def test_a_spike_that_no_sample_finds():
    spike = cf.Network([cf.Layer(np.eye(3), -0.3, -1), cf.Layer([[-1e9] * 3], 1)])
    found = cf.output_range(spike, BOX, output=0)
    assert (found.lower, found.upper) == pytest.approx((0, 1), abs=1e-6)
    assert found.argmax == pytest.approx([0.3] * 3)


@pytest.mark.parametrize("head", ["softmax", "log_softmax", "sigmoid", "tanh"])
def test_heads(head):
    net = replace(NET, head=head)
    found = cf.output_range(net, BOX)
    values = net(np.vstack([region.vertices for region in cf.regions(net, BOX)]))
    np.testing.assert_allclose([found.lower, found.upper], [values.min(0), values.max(0)])
    np.testing.assert_allclose(np.diag(net(found.argmax)), found.upper)
    logits = cf.output_range(net, BOX, logits=True)
    np.testing.assert_allclose(logits.upper, cf.output_range(NET, BOX).upper)


def test_a_bound_at_infinity_has_no_point():
    found = cf.output_range(cf.Network([cf.Layer([[1.0]])], head="sigmoid"))
    assert (found.lower.tolist(), found.upper.tolist()) == ([0.5], [1.0])
    assert found.argmin[0, 0] <= 0
    assert np.isnan(found.argmax).all()


@pytest.mark.parametrize("norm", [1, 2, np.inf])
@pytest.mark.parametrize(
    ("kind", "domain"),
    [
        ("ternary", "cube"),
        ("mixed", "space"),
        ("random", "oblique_slice"),
        ("leaky", "fixed_inputs"),
    ],
)
def test_lipschitz_constants(kind, domain, norm):
    net, where = specimens.case(kind, domain, 2, 0, outputs=3, hidden=(3, 3))
    moves = where.lower < where.upper if isinstance(where, cf.Box) else slice(None)
    maps = [part.outputs[:, :-1].astype(float)[:, moves] for part in oracle.regions(net, where)]
    for output, rows in ((None, slice(None)), (1, [1])):
        found = cf.lipschitz(net, where, norm, output=output)
        assert found.value == pytest.approx(max(np.linalg.norm(it[rows], norm) for it in maps))
        assert np.linalg.norm(found.region.weight[rows][:, moves], norm) == pytest.approx(
            found.value
        )


@pytest.mark.parametrize("gain", [1e-200, 1.0, 1e100])
def test_lipschitz_constant_along_a_line(gain):
    net = cf.Network([cf.Layer([[3 * gain, gain]], slope=1)])
    diagonal = cf.Polyhedron([[1, -1], [-1, 1]], [0, 0])
    assert cf.lipschitz(net, diagonal).value / gain == pytest.approx(4 / 2**0.5)
    assert cf.lipschitz(net, cf.Box([1, 2], [1, 2])).value == 0


def test_a_timeout_leaves_values_that_are_reached():
    net = specimens.random(np.random.default_rng(0), [12, 40, 40, 2])
    with pytest.raises(cf.Incomplete) as caught:
        cf.output_range(net, BOX, timeout=0)
    part = caught.value.partial
    np.testing.assert_allclose(np.diag(net(part.argmin)), part.lower)
    with pytest.raises(cf.Incomplete):
        cf.lipschitz(net, BOX, timeout=0)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda: cf.output_range(NET, BOX, output=2), "from 0 to 1"),
        (lambda: cf.output_range(cf.Network([cf.Layer(np.eye(3))], head="softmax")), "logits=True"),
        (lambda: cf.lipschitz(replace(NET, head="tanh")), "logits=True"),
        (lambda: cf.lipschitz(NET, norm=3), "choose 1, 2"),
        (lambda: cf.lipschitz(NET, cf.Polyhedron([[1, 1], [-1, -1]], [0, 0]), 1), "2-norm only"),
    ],
)
def test_refusals(ask, message):
    with pytest.raises(cf.InputError, match=message):
        ask()
