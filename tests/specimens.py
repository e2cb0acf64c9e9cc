"""Seeded networks and domains, from general position to as degenerate as can be.

Wherever a specimen is meant to be degenerate its numbers are short binary fractions, so that planes
coincide exactly and an oracle in rational arithmetic sees the same coincidences as the search.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

import conefold as cf

# Networks. Each takes a generator and the widths of all layers, from the inputs to the outputs.


def _layers(widths, draw):
    weights = [draw((after, before)) for before, after in pairwise(widths)]
    return weights, [draw(size) for size in widths[1:]]


def _short(rng, shape):
    return np.round(rng.normal(size=shape) * 256) / 256


def random(rng, widths):
    weights, biases = _layers(widths, lambda shape: rng.normal(size=shape))
    return cf.Network.from_arrays(weights, [bias / 2 for bias in biases])


def ternary(rng, widths):
    return cf.Network.from_arrays(*_layers(widths, lambda shape: rng.integers(-1, 2, shape)))


def integer(rng, widths):
    return cf.Network.from_arrays(*_layers(widths, lambda shape: rng.integers(-3, 4, shape)))


def bias_free(rng, widths):
    """Every plane goes through the origin, and units vanish on whole cones."""
    return cf.Network([cf.Layer(it.weight, 0.0, it.slope) for it in random(rng, widths).layers])


def duplicated(rng, widths):
    """Half the units and classes are equal, opposite or scaled copies, constant or all zero."""
    weights, biases = _layers(widths, lambda shape: _short(rng, shape))
    for weight, bias in zip(weights, biases, strict=True):
        for unit in rng.permutation(len(bias))[: len(bias) // 2]:
            source, factor = rng.integers(len(bias)), rng.choice([1, 1, -1, -1, 3, -0.625, 0, 0])
            weight[unit], bias[unit] = factor * weight[source], factor * bias[source]
            if factor == 0:
                bias[unit] = rng.integers(-1, 2)
    return cf.Network.from_arrays(weights, biases)


def leaky(rng, widths):
    *hidden, last = random(rng, widths).layers
    return cf.Network([*(cf.Layer(it.weight, it.bias, 0.01) for it in hidden), last])


def mixed(rng, widths):
    """ReLU, leaky, absolute-value and pass-through units side by side, on degenerate weights."""
    *hidden, last = rng.choice([ternary, integer, duplicated])(rng, widths).layers
    slopes = [0, 0, 0.25, -1, -1, 1, 2, -0.5]
    bent = [cf.Layer(it.weight, it.bias, rng.choice(slopes, it.n_outputs)) for it in hidden]
    return cf.Network([*bent, last])


def sparse(rng, widths):
    layers = []
    for layer in rng.choice([random, mixed])(rng, widths).layers:
        kept = rng.random(layer.weight.shape) < 0.6
        layers.append(cf.Layer(csr_array(layer.weight * kept), layer.bias, layer.slope))
    return cf.Network(layers)


def with_affine_layers(rng, widths):
    """An affine layer, which may lose rank, comes first and before some of the others."""
    layers = []
    for layer in rng.choice([random, ternary, duplicated])(rng, widths).layers:
        if not layers or rng.random() < 0.5:
            size = layer.n_inputs
            weight = np.eye(size) + rng.integers(-2, 3, (size, size)) / 2
            layers.append(cf.Layer(weight, rng.integers(-1, 2, size) / 2, 1.0))
        layers.append(layer)
    return cf.Network(layers)


def final_relu(rng, widths):
    """The outputs are cut off at zero, which makes plateaus and ties between classes."""
    layers = rng.choice([random, ternary])(rng, widths).layers
    return cf.Network([cf.Layer(layer.weight, layer.bias) for layer in layers])


def rescaled(rng, widths):
    net = rng.choice([random, ternary, duplicated, mixed])(rng, widths)
    return rescale_units(net, lambda size: 2.0 ** rng.integers(-30, 31, size))


def rescale_units(net, draw):
    """The same function, with each layer's hidden units multiplied by the positive draw(size)."""
    layers, before = [], np.ones(net.n_inputs)
    for layer in net.layers:
        after = np.ones(layer.n_outputs) if layer is net.layers[-1] else draw(layer.n_outputs)
        weight = layer.weight * after[:, None] / before
        layers.append(cf.Layer(weight, layer.bias * after, layer.slope))
        before = after
    return replace(net, layers=layers)


def rescale_inputs(net, factors):
    """The network that takes factors·x to what `net` takes x to."""
    first, *rest = net.layers
    return replace(net, layers=[cf.Layer(first.weight / factors, first.bias, first.slope), *rest])


NETWORKS = {
    make.__name__: make
    for make in (
        *(random, ternary, integer, bias_free, duplicated, leaky, mixed, sparse),
        *(with_affine_layers, final_relu, rescaled),
    )
}

# Domains. Each takes a generator and its own dimension; some have more inputs than that.


def cube(rng, dimension):
    radius = np.full(dimension, rng.choice([1.0, 2.0]))
    return cf.Box(-radius, radius)


def fixed_inputs(rng, dimension):
    free = rng.permutation(dimension + 2) < dimension
    values = rng.integers(-2, 3, dimension + 2) / 2
    return cf.Box(np.where(free, -2, values), np.where(free, 1, values))


def half_infinite(rng, dimension):
    lower = rng.choice([-np.inf, -1, 0], dimension)
    upper = rng.choice([np.inf, 1], dimension)
    upper[rng.integers(dimension)] = np.inf
    return cf.Box(lower, upper)


def space(rng, dimension):
    return cf.Box(np.full(dimension, -np.inf), np.inf)


def huge(rng, dimension):
    return cf.Box(np.full(dimension, -1e9), 1e9)


def tiny(rng, dimension):
    return cf.Box(np.full(dimension, -(2.0**-30)), 2.0**-29)


def far(rng, dimension):
    corner = rng.integers(-1, 2, dimension) * 2.0**16
    return cf.Box(corner - 2, corner + 2)


def _walls(rng, count, size):
    return cf.Polyhedron(rng.integers(-2, 3, (count, size)), rng.integers(1, 4, count))


def polytope(rng, dimension):
    """Some rows are repeated, scaled, redundant, or touch it in a lower face only."""
    walls = _walls(rng, dimension + 1, dimension) & cube(rng, dimension)
    A, b = walls.A, walls.b
    return walls & cf.Polyhedron(
        [A[0], 3 * A[1], A[0], A[0] + A[1]], [b[0], 3 * b[1], b[0] + 1, b[0] + b[1]]
    )


def open_polyhedron(rng, dimension):
    return _walls(rng, rng.integers(1, dimension + 1), dimension)


def cone(rng, dimension):
    normals = rng.integers(-2, 3, (dimension + 1, dimension))
    normals[:, 0] = rng.integers(1, 3, dimension + 1)
    return cf.Polyhedron(normals, normals @ rng.integers(-1, 2, dimension) * rng.integers(2))


def flat_polyhedron(rng, dimension):
    """Two equations that no pair of rows states: three forms are at most zero, and sum to zero."""
    size = dimension + 2
    normals = rng.integers(-2, 3, (2, size))
    normals[:, :2] = [[rng.integers(1, 4), rng.integers(-2, 3)], [0, rng.integers(1, 4)]]
    normals = np.vstack([normals, -normals.sum(axis=0)])[:, rng.permutation(size)]
    flat = cf.Polyhedron(normals, normals @ rng.integers(-1, 2, size) / 2)
    return flat & cube(rng, size) if rng.random() < 0.7 else flat


def thin(rng, dimension):
    normal = rng.integers(1, 4, dimension) * rng.choice([-1, 1], dimension)
    return cf.Polyhedron([normal, -normal], [2.0**-20, 2.0**-21]) & cube(rng, dimension)


def oblique_slice(rng, dimension):
    size = dimension + 2
    directions = np.triu(rng.integers(-2, 3, (dimension, size)), 1) + np.eye(dimension, size)
    within = rng.choice([cube, cube, polytope, space, half_infinite])(rng, dimension)
    return cf.Slice(rng.integers(-1, 2, size) / 2, directions[:, rng.permutation(size)], within)


DOMAINS = {
    make.__name__: make
    for make in (
        *(cube, fixed_inputs, half_infinite, space, huge, tiny, far),
        *(polytope, open_polyhedron, cone, flat_polyhedron, thin, oblique_slice),
    )
}

HIDDEN_WIDTHS = {0: (3, 3), 1: (5, 4, 4), 2: (4, 3, 3), 3: (4, 3), 4: (3, 3)}


def case(network, domain, dimension, seed, outputs=1, hidden=None):
    """A network and a domain of the named kinds, small enough for the oracle."""
    rng = np.random.default_rng([seed, dimension, *f"{network} {domain}".encode()])
    where = DOMAINS[domain](rng, dimension)
    inputs = len(where.origin) if isinstance(where, cf.Slice) else where.n_coordinates
    hidden = hidden or HIDDEN_WIDTHS.get(dimension, (3, 2))
    return NETWORKS[network](rng, (inputs, *hidden, outputs)), where
