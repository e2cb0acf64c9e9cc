"""Load public convolutional and dense models, and search a plane through three digits.

    python benchmarks/loaders.py [--whole] [FOLDER]

FOLDER holds mnist_first_100.csv and the models in onnx/; by default it is ../shared/public.
Each load runs in a new process, whose start, imports and peak memory all count.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import conefold as cf

# The half-width of the patch that is searched, or None for the whole plane.
MODELS = {
    "mnist-net_256x2": None,
    "mnist5x20_leaky_relu": None,
    "Convnet_avgpool": 1.0,
    "Convnet_maxpool": 0.1,
    "resnet_2b": 1.0,
}
LOAD = """
import resource, sys, conefold
conefold.load(sys.argv[1])
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


def measure_load(path):
    """Seconds and megabytes: the median of three runs."""
    runs = []
    for _ in range(3):
        start = time.perf_counter()
        peak = subprocess.check_output([sys.executable, "-c", LOAD, path])
        unit = 1 if sys.platform == "darwin" else 1024
        runs.append((time.perf_counter() - start, int(peak) * unit / 1e6))
    return np.median(runs, axis=0)


def three_digits(folder, net):
    """The first three digits, from 0 to 1, padded and repeated in each channel if need be."""
    rows = np.loadtxt(folder / "mnist_first_100.csv", delimiter=",", max_rows=3)
    images = rows[:, 1:].reshape(3, 1, 28, 28) / 255
    if net.n_inputs != 28 * 28:
        images = np.pad(images, [(0, 0), (0, 0), (2, 2), (2, 2)]).repeat(3, axis=1)
    return images.reshape(3, -1)


def patch(net, plane, half_width):
    """A square of the plane, around a point where the decision changes."""
    U = np.random.default_rng(0).uniform(plane.within.lower, plane.within.upper, (50, 2))
    classes = net.predict(plane.embed(U))
    inside, outside = U[0], U[np.argmax(classes != classes[0])]
    for _ in range(20):
        middle = (inside + outside) / 2
        is_same = net.predict(plane.embed(middle)) == classes[0]
        inside, outside = (middle, outside) if is_same else (inside, middle)
    return cf.Slice(
        plane.origin, plane.directions, cf.Box(inside - half_width, inside + half_width)
    )


def timed(question, net, domain):
    start = time.perf_counter()
    return question(net, domain), time.perf_counter() - start


def main(folder, whole):
    paths = {name: folder / "onnx" / f"{name}.onnx" for name in MODELS}
    print("| Model | Load (s) | Peak memory (MB) |\n|---|--:|--:|")
    for name, path in paths.items():  # first, as a child's peak starts from its parent's
        print("| {} | {:.2f} | {:.0f} |".format(name, *measure_load(path)), flush=True)

    small = cf.load(paths["mnist5x20_leaky_relu"])
    for question in (cf.count_regions, cf.boundary):  # compiles the kernels
        question(small, cf.Slice.through(*three_digits(folder, small)))
    print(
        "\n| Model | Layers | Units | Domain | Regions | Time (s) | Regions a second "
        "| Boundary pieces | Time (s) |\n|---|--:|--:|---|--:|--:|--:|--:|--:|"
    )
    for name, half_width in [*MODELS.items(), *[("Convnet_avgpool", None)] * whole]:
        net = cf.load(paths[name])
        plane = cf.Slice.through(*three_digits(folder, net))
        domain = plane if half_width is None else patch(net, plane, half_width)
        where = "plane" if half_width is None else f"patch ±{half_width}"
        count, seconds = timed(cf.count_regions, net, domain)
        pieces, boundary_seconds = timed(cf.boundary, net, domain)
        print(
            f"| {name} | {len(net.layers)} | {net.n_units:,} | {where} | {count:,} | {seconds:.2f} "
            f"| {count / seconds:,.0f} | {len(pieces):,} | {boundary_seconds:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    default = Path(__file__).resolve().parents[2] / "shared" / "public"
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path, default=default)
    parser.add_argument("--whole", action="store_true", help="add all of Convnet_avgpool's plane")
    main(**vars(parser.parse_args()))
