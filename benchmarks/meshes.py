"""Time exact meshes beside counting all regions and beside marching cubes, as Markdown tables.

    python benchmarks/meshes.py [chair] [solid-bunny]

It needs the networks in ../shared, and scikit-image. Everything runs on one core.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from questions import PUBLIC, read, timed, warm_up
from run import header, row
from skimage.measure import marching_cubes, mesh_surface_area
from threadpoolctl import threadpool_limits

import conefold as cf

GRID = 256
SHAPES = {
    "chair": lambda: (cf.load(PUBLIC / "onnx/chair.onnx"), cf.Box(-np.ones(3), 1)),
    "solid-bunny": lambda: read("solid-bunny"),
}


def exact_mesh(net, box):
    found = cf.boundary(net, box, workers=1)
    return found.vertices, found.faces, found


def grid_mesh(net, box):
    """The grid is evaluated in float32, as users of marching cubes do."""
    layers = [(it.weight.T.astype(np.float32), it.bias.astype(np.float32)) for it in net.layers]
    x, y, z = np.linspace(box.lower, box.upper, GRID, dtype=np.float32).T
    values = np.empty((GRID,) * 3, np.float32)
    for i, j in np.ndindex(GRID, GRID // 8):  # blocks that stay in the cache
        block = np.stack(np.meshgrid(x[i], y[8 * j : 8 * j + 8], z, indexing="ij"), axis=-1)
        block = block.reshape(-1, 3)
        for weight, bias in layers[:-1]:
            block = np.maximum(block @ weight + bias, 0)
        values[i, 8 * j : 8 * j + 8] = (block @ layers[-1][0] + layers[-1][1]).reshape(8, GRID)
    spacing = tuple((box.upper - box.lower) / (GRID - 1))
    vertices, faces, *_ = marching_cubes(values, 0.0, spacing=spacing)
    return vertices + box.lower, faces


def describe(name, method, net, run):
    from trimesh import Trimesh

    vertices, faces = run.answer[:2]
    mesh = Trimesh(vertices, faces, process=False)
    errors = (np.abs(net(points)).max() for points in (vertices, mesh.triangles_center))
    sizes = mesh_surface_area(vertices, faces), abs(mesh.volume)
    shape = f"{len(faces):,}", str(mesh.body_count), "yes" if mesh.is_watertight else "no"
    row(
        name,
        method,
        *run.cells,
        *shape,
        *map("{:.6f}".format, sizes),
        *map("{:.0e}".format, errors),
    )


def main(names):
    warm_up(lambda net, box: (cf.boundary(net, box), cf.count_regions(net, box)))
    shapes = {name: SHAPES[name]() for name in names}
    exact = {name: timed(exact_mesh, *shapes[name]) for name in names}

    columns = "Seconds", "CPU s", "Triangles", "Components", "Watertight", "Area", "Volume"
    errors = "Largest output at a vertex", "At a triangle's centre"
    header("Meshes", "Network", "Method", *columns, *errors)
    for name, (net, box) in shapes.items():
        describe(name, "conefold", net, exact[name])
        describe(name, f"marching cubes, {GRID}³", net, timed(grid_mesh, net, box))

    header("Beside counting", "Network", "Regions", "Seconds", "CPU s", "CPU time over the mesh's")
    for name, (net, box) in shapes.items():
        run = timed(cf.count_regions, net, box, workers=1)
        row(name, f"{run.answer:,}", *run.cells, f"{run.cpu / exact[name].cpu:.1f}")

    endings = ".ply", ".obj", ".stl", ".glb"
    header("CPU seconds after the search", "Network", "Topology and area", *endings)
    for name, run in exact.items():
        found = run.answer[2]
        runs = [timed(lambda it: (it.n_components, it.is_watertight, it.measure()), found)]
        with tempfile.TemporaryDirectory() as folder:
            runs += [timed(found.save, Path(folder, f"mesh{ending}")) for ending in endings]
        row(name, *(f"{each.cpu:.2f}" for each in runs))


if __name__ == "__main__":
    if not (PUBLIC.is_dir() and set(sys.argv[1:]) <= SHAPES.keys()):
        sys.exit(__doc__)
    with threadpool_limits(1):
        main(sys.argv[1:] or list(SHAPES))
