"""Draw the pictures of docs/cones.md.

python benchmarks/cone_pictures.py
"""

from pathlib import Path

import numpy as np
from matplotlib import pyplot
from sklearn.datasets import make_blobs, make_moons

import conefold as cf

IMAGES = Path(__file__).resolve().parents[1] / "docs" / "images"
PLANE = cf.Cone.from_edges([0.2, 0.1], [[1.4, 0.3], [0.5, 1.2]])
SOLID = cf.Cone.from_edges([0, 0, 0], [[1, 0, 0.7], [-0.6, 0.8, 0.7], [-0.4, -0.7, 1]])


def row(count):
    return pyplot.subplots(1, count, figsize=(4 * count, 4.1), layout="constrained")[1]


def sectors():
    left, middle, right = row(3)
    cf.plot(PLANE, left)
    X, y = make_blobs(
        150, centers=[[1.3, 1.6], [-1.3, -1.2], [1.3, -1]], random_state=1, cluster_std=0.5
    )
    cf.plot(PLANE, middle, points=X, labels=y).get_legend().remove()
    return cf.plot(SOLID, right)


def preimages():
    left, middle, right = row(3)
    window = cf.Box(-2.5, 3)
    for y, colour in (([0, 0], "#cc79a7"), ([1.2, 0], "#d55e00"), ([0, 1.4], "#009e73")):
        cf.plot(PLANE.preimage(y), left, colour=colour, window=window)
    cf.plot(PLANE.preimage([1, 1]), left).set_title("Preimages of four points")
    triangle = cf.Polyhedron([[-1, -1], [1, -0.3], [-0.3, 1]], [-0.6, 1.1, 1.1])
    cf.plot(PLANE.preimage(triangle), middle, window=window).set_title("of a triangle")
    ax = cf.plot(PLANE.preimage(cf.cones.Ball([0.9, 0.4], 0.7)), right, window=window)
    ax.set_title("of a disc")
    return ax


def boundaries():
    figure = pyplot.figure(figsize=(12, 7.6), layout="constrained")
    grid = figure.add_gridspec(2, 3, height_ratios=[0.85, 1])
    for n in (2, 3):
        for m in range(n):
            cf.plot(cf.ShallowBoundary.canonical(n, m), figure.add_subplot(grid[n - 2, m]))
    net = cf.Network.from_arrays([PLANE.weight, [[-1.2, 1]]], [PLANE.bias, -1])
    ax = cf.plot(cf.ShallowBoundary(net), figure.add_subplot(grid[0, 2]))
    ax.set_title("An affine image of m = 1")
    return ax


def moons():
    X, y = make_moons(240, noise=0.07, random_state=0)
    return X, np.array(["upper", "lower"])[y]


def canonical():
    """Each cone is placed so that one cluster is behind its apex, and the others are inside."""
    angles = np.radians([[90], [210], [330]]) + np.radians([0, 115, -115])
    compass = np.stack([np.cos(angles), np.sin(angles)], axis=-1)
    X, y = make_blobs(120, centers=2.2 * compass[:, 0], cluster_std=0.3, random_state=0)
    cones = [cf.Cone.from_edges(0.9 * outward, edges) for outward, *edges in compass]
    net = cf.cones.from_cumulative([*((c.weight, c.bias) for c in cones), (np.eye(2), 0)])
    return cf.plot(cf.canonical(net), points=X, labels=y, window=cf.Box([-3, -2.6], [3, 3.4]))


def trace():
    rng = np.random.default_rng(20)
    weights = [rng.normal(size=shape) for shape in [(12, 2), (6, 12), (2, 6), (1, 2)]]
    net = cf.Network.from_arrays(weights, [rng.normal(size=len(W)) for W in weights])
    return cf.plot(cf.trace(net, *moons()))


if __name__ == "__main__":
    for picture in (sectors, preimages, boundaries, canonical, trace):
        picture().figure.savefig(
            IMAGES / f"cone-{picture.__name__}.png", dpi=110, bbox_inches="tight"
        )
