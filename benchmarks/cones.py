"""The cone theory at widths where enumeration is hopeless. Prints Markdown tables.

    python benchmarks/cones.py [trace] [projection] [closed_forms]

`trace` takes some minutes, most of them in the searches that it is compared with.
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from multiprocessing import get_context

import numpy as np

import conefold as cf

ROWS, WIDTHS = 60_000, (784, 256, 256, 10)


def seconds(job, repeats=1):
    """The best CPU time, summed over threads."""
    times = []
    for _ in range(repeats):
        started = time.process_time()
        job()
        times.append(time.process_time() - started)
    return min(times)


def table(headings, *rows):
    for cells in (headings, ["---"] * len(headings), *rows):
        print("|", " | ".join(cells), "|", flush=True)
    print()


def network(widths, rng):
    weights = [rng.normal(size=(b, a)) * np.sqrt(2 / a) for a, b in pairwise(widths)]
    return cf.Network.from_arrays(weights, [rng.normal(size=len(W)) / 10 for W in weights])


def projection():
    rng = np.random.default_rng(0)
    weight, X = rng.normal(size=(1024, 1024)), rng.normal(size=(100_000, 1024))
    cone = cf.Cone(weight, rng.normal(size=1024))
    edges = cone.edges
    rounds = [
        (seconds(lambda: cone.project(X)), seconds(lambda: X @ weight.T @ edges)) for _ in range(2)
    ]
    ours, products = np.min(rounds, axis=0)
    table(
        ["100,000 points, 1024 × 1024", "Two matrix products", "Ratio", "Target"],
        [f"{ours:.2f} s", f"{products:.2f} s", f"{ours / products:.2f}", "1.3"],
    )


def closed_forms():
    net = network((1024, 1024, 1), np.random.default_rng(0))
    boundary = cf.ShallowBoundary(net)
    jobs = {
        "`Cone`, with its edges and apex": lambda: cf.Cone.from_layer(net.layers[0]).apex,
        "Sectors counted by dimension": lambda: boundary.cone.sectors.counts,
        "`ShallowBoundary` and its count": lambda: cf.ShallowBoundary(net).n_pieces,
        "One piece's vertices": lambda: boundary.piece(range(0, 1024, 2)).vertices,
        "1,000 points of the boundary": lambda: boundary.sample(1000),
    }
    rows = [[name, f"{seconds(job, 2):.2f} s"] for name, job in jobs.items()]
    table(["Width 1024", "CPU time"], *rows)


def data():
    """A network, and ten overlapping classes."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(ROWS, WIDTHS[0])), rng.integers(10, size=ROWS)
    X[:, :50] += rng.normal(size=(10, 50))[y]
    return network(WIDTHS, rng), X, y


def traced():
    """The seconds and the peak bytes of a process that does nothing else."""
    net, X, y = data()
    taken = seconds(lambda: cf.trace(net, X, y))
    unit = 1 if sys.platform == "darwin" else 1024
    return taken, unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def trace():
    from sklearn.neighbors import NearestNeighbors

    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        ours, peak = pool.submit(traced).result()
    net, X, _ = data()
    forward, unlabelled = seconds(lambda: net(X), 2), seconds(lambda: cf.trace(net, X))
    searches, values = 0.0, X
    for layer in (np.asarray, *net.layers):
        values = layer(values)
        searches += seconds(
            NearestNeighbors(n_neighbors=1, algorithm="brute").fit(values).kneighbors
        )
    table(
        ["60,000 points through 784-256-256-10", "Measured", "Target"],
        ["Forward pass", f"{forward:.2f} s", ""],
        ["scikit-learn's nearest neighbours, at the input and each layer", f"{searches:.1f} s", ""],
        ["`trace` without labels", f"{unlabelled:.2f} s", f"{10 * forward:.1f} s"],
        ["`trace` with labels", f"{ours:.1f} s", f"{10 * forward + searches:.1f} s"],
        ["Peak memory, the data included", f"{peak / 1e9:.2f} GB", "2 GB"],
    )


if __name__ == "__main__":
    # `trace` goes first, because a process inherits its parent's peak memory.
    parts = {part.__name__: part for part in (trace, projection, closed_forms)}
    for name in sys.argv[1:] or parts:
        parts[name]()
