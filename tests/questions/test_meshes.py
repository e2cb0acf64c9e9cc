"""The mesh of a boundary: its topology, and its files as other programs read them."""

from dataclasses import replace
from itertools import pairwise
from xml.etree import ElementTree

import numpy as np
import pytest
import specimens
import trimesh
from shared_files import shared

import conefold as cf

BOX = cf.Box(-4, 4)


def affine(weight, bias=0.0):
    return cf.Layer(weight, bias, slope=1)


def chain(*layers):
    return cf.Network(
        [it for part in layers for it in (part if isinstance(part, list) else [part])]
    )


def ball(size):
    return chain(cf.Layer(np.eye(size), slope=-1), affine([[1] * size], -1))


OCTAHEDRON = ball(3)
# Its surface lies on folds: the sum of how far each input is beyond ±1.
BEYOND = cf.Layer(np.vstack([np.eye(3), -np.eye(3)]), -1)
CUBE = chain(BEYOND, affine([[1] * 6]))
FOLDED = chain(cf.Layer(np.eye(3), slope=-1), cf.Layer([[1, 1, 1]], -1, slope=0.25))
# ||x| + |y| − 2| + |z| = 1
TORUS = chain(
    cf.Layer(np.eye(3), slope=-1),
    cf.Layer([[1, 1, 0], [0, 0, 1]], [-2, 0], slope=[-1, 1]),
    affine([[1, 1]], -1),
)
SHELL = chain(cf.Layer(np.eye(3), slope=-1), cf.Layer([[1, 1, 1]], -2, -1), affine([[1]], -1))


def twins(gap):
    """Octahedra around (±gap, 0, 0)."""
    return chain(cf.Layer(np.eye(3), slope=[-1, 1, 1]), affine(np.eye(3), [-gap, 0, 0])).then(
        ball(3)
    )


def negated(net):
    return net.then(affine([[-1]]))


@pytest.mark.parametrize(
    ("net", "components", "euler", "volume"),
    [
        (OCTAHEDRON, 1, 2, 4 / 3),
        (negated(OCTAHEDRON), 1, 2, 4 / 3),
        (replace(OCTAHEDRON, decision="min"), 1, 2, 4 / 3),
        (CUBE, 1, 2, 8),
        (FOLDED, 1, 2, 4 / 3),
        (TORUS, 1, 0, 16),
        (SHELL, 2, 4, 4 / 3 * 26),
        (twins(2), 2, 4, 8 / 3),
        (twins(1), 1, 3, 8 / 3),  # they touch at a point
        (twins(1 + 2.0**-40), 2, 4, 8 / 3),
        (specimens.rescale_inputs(OCTAHEDRON, 2.0**-30), 1, 2, 4 / 3 * 2.0**-90),
    ],
)
@pytest.mark.parametrize("cell", ["vertices", "simplex"])
def test_closed_surfaces(net, components, euler, volume, cell, tmp_path):
    found = cf.boundary(net, BOX, cell=cell)
    assert (found.n_components, found.euler_characteristic) == (components, euler)
    assert found.is_watertight
    assert found.enclosed_volume() == pytest.approx(volume, rel=1e-9, abs=0)
    assert set(found.face_components) == set(range(components))
    found.save(tmp_path / "surface.ply")
    mesh = trimesh.load(tmp_path / "surface.ply", process=False)
    assert mesh.is_watertight
    assert mesh.is_winding_consistent
    assert mesh.volume == pytest.approx(volume, rel=1e-9, abs=0)
    assert mesh.area == pytest.approx(found.measure(), rel=1e-9, abs=0)


@pytest.mark.parametrize("kind", list(specimens.NETWORKS))
@pytest.mark.parametrize("seed", [0])
def test_a_mesh_ends_only_at_the_walls(kind, seed):
    for outputs in (1, 3):
        net, box = specimens.case(kind, "cube", 3, seed, outputs, hidden=(7, 6, 5))
        middle = np.round(np.median(net(np.random.default_rng(0).uniform(-1, 1, (99, 3))), axis=0))
        net = net.then(affine(np.eye(outputs), -middle))
        found = cf.boundary(net, box, workers=2)
        vertices, faces, sides = found.vertices, found.faces, found.classes[found.face_pieces]
        assert len(np.unique(vertices.round(10) + 0.0, axis=0)) == len(vertices)
        assert found.measures() == pytest.approx([piece.measure() for piece in found])

        # Around each class, every edge off the walls is run through as often in both senses.
        for label in range(net.n_classes):
            around = np.vstack([faces[sides[:, 0] == label], faces[sides[:, 1] == label, ::-1]])
            edges = np.stack([around, np.roll(around, 1, axis=1)], axis=2).reshape(-1, 2)
            walls = np.isclose(np.abs(vertices[edges].mean(axis=1)), box.upper[0], 0, 1e-12)
            inner = edges[~walls.any(axis=1)]
            assert sorted(inner.tolist()) == sorted(inner[:, ::-1].tolist())

        mesh = trimesh.Trimesh(vertices, faces, process=False)
        assert not len(faces) or found.euler_characteristic == mesh.euler_number
        assert not len(faces) or found.n_components == mesh.body_count
        crossing = (sides[:, 0] != sides[:, 1]) & (mesh.area_faces > 1e-6)
        ahead = (mesh.triangles_center + 1e-8 * mesh.face_normals)[crossing]
        scores = net(ahead) if outputs > 1 else net(ahead) * [0, 1]
        own = scores[np.arange(len(ahead)), sides[crossing, 1]]
        assert np.all(own >= scores.max(axis=1) - 1e-12)


def test_surfaces_with_rims():
    half = cf.boundary(OCTAHEDRON, cf.Box([0, -2, -2], 2))
    assert (half.is_watertight, half.n_components, half.euler_characteristic) == (False, 1, 1)
    with pytest.raises(cf.InputError, match="not watertight"):
        half.enclosed_volume()
    touch = cf.boundary(chain(cf.Layer([[1, 0, 0]], slope=-1)), BOX, level=0)
    three = cf.boundary(chain(affine(np.eye(3))), BOX)
    assert (touch.is_watertight, three.is_watertight, three.n_components) == (False, False, 1)


def test_several_classes_inside_another(tmp_path):
    # Classes 1 and 2 are the halves of an octahedron.
    net = chain(cf.Layer([*np.eye(3), [1, 0, 0]], slope=[-1, -1, -1, 1]))
    net = net.then(affine([[2, 1, 1, 0], [0, 0, 0, 1], [0, 0, 0, -1]], [-1, 0, 0]))
    found = cf.boundary(net, BOX)
    assert (found.is_watertight, found.euler_characteristic) == (True, 3)
    assert found.enclosed_volume() == pytest.approx(4 / 3)
    found.save(tmp_path / "halves.obj")
    assert trimesh.load(tmp_path / "halves.obj", process=False).volume == pytest.approx(4 / 3)


def test_other_domains(tmp_path):
    tilted = cf.Polyhedron([[1, 0, 0, -1], [-1, 0, 0, 1]], [0, 0])
    stretched = cf.Slice(np.zeros(4), np.eye(3, 4) / 2, cf.Box(-9, 9))
    for domain, volume in (
        (cf.Box([-2, 0.5, -2, -2], [2, 0.5, 2, 2]), 4 / 3 / 8),
        (tilted, 4 / 3 / 2**0.5),
        (stretched, 4 / 3 * 8),
    ):
        assert cf.boundary(ball(4), domain).enclosed_volume() == pytest.approx(volume)
    cf.boundary(ball(4), cf.Box([-2, 0.5, -2, -2], [2, 0.5, 2, 2])).save(tmp_path / "a.stl")
    assert trimesh.load(tmp_path / "a.stl").bounds.tolist() == [[-0.5] * 3, [0.5] * 3]


@pytest.mark.parametrize("ending", [".ply", ".obj", ".stl", ".GLB"])
def test_files_keep_order_and_precision(ending, tmp_path):
    found = cf.boundary(specimens.random(np.random.default_rng(3), [3, 9, 9, 2]), BOX)
    found.save(path := tmp_path / f"größe{ending}")
    mesh = trimesh.load(path, process=False, force="mesh")
    vertices = found.vertices if ending in (".ply", ".obj") else found.vertices.astype(np.float32)
    assert len(found.faces) > 100
    assert np.array_equal(mesh.triangles, vertices[found.faces])
    assert ending == ".stl" or np.array_equal(mesh.faces, found.faces)


@pytest.mark.parametrize("ending", [".ply", ".obj", ".stl", ".glb"])
def test_no_surface(ending, tmp_path):
    nothing = cf.boundary(OCTAHEDRON, cf.Box(2, 3))
    assert (nothing.n_components, nothing.euler_characteristic) == (0, 0)
    assert (nothing.measure(), nothing.enclosed_volume()) == (0, 0)
    with pytest.warns(UserWarning, match="plateau"):
        cf.boundary(CUBE, BOX, level=0).save(tmp_path / f"none{ending}")
    assert not len(trimesh.load(tmp_path / f"none{ending}", force="mesh").faces)


def polylines(found, path):
    found.save(path)
    lines = ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}polyline")
    return [
        [tuple(map(float, it.split(","))) for it in line.get("points").split()] for line in lines
    ]


def test_polylines(tmp_path):
    rings = cf.boundary(chain(cf.Layer(np.eye(2), slope=-1), cf.Layer([[1, 1]], -2, -1)), level=1)
    assert (rings.n_components, rings.euler_characteristic) == (2, 0)
    assert rings.enclosed_volume() == pytest.approx(16)
    loops = polylines(rings, tmp_path / "rings.svg")
    assert [(len(loop), loop[0] == loop[-1]) for loop in loops] == [(5, True)] * 2

    found = cf.boundary(specimens.random(np.random.default_rng(1), [2, 12, 12, 5]), BOX)
    lines = polylines(found, tmp_path / "classes.svg")
    segments = [tuple(map(tuple, ends)) for ends in found.vertices[found.faces].tolist()]
    assert sorted(pair for line in lines for pair in pairwise(line)) == sorted(segments)
    assert 2 * len(lines) == np.sum((counts := np.bincount(found.faces.ravel()))[counts != 2]) > 6
    assert polylines(cf.boundary(ball(2), cf.Box(2, np.inf)), tmp_path / "none.svg") == []


def test_refusals_leave_no_file(tmp_path):
    with pytest.raises(cf.Incomplete) as caught:
        cf.boundary(specimens.random(np.random.default_rng(0), [3, 99, 99, 99, 2]), timeout=0)
    for found, name, message in (
        (cf.boundary(OCTAHEDRON), "a.svg", "2 dimensions, and this one has 3"),
        (cf.boundary(OCTAHEDRON), "a.off", r"\.ply"),
        (cf.boundary(OCTAHEDRON), "missing/a.ply", "does not exist"),
        (cf.boundary(ball(2)), "a.ply", r"\.svg"),
        (cf.boundary(ball(4)), "a.ply", "three inputs"),
        (cf.boundary(chain(affine([[1, 1, 1]]))), "a.ply", "unbounded"),
        (caught.value.partial, "a.ply", "time ran out"),
    ):
        with pytest.raises(cf.InputError, match=message):
            found.save(tmp_path / name)
    with pytest.raises(cf.InputError, match="2 or 3 dimensions"):
        _ = cf.boundary(ball(1)).n_components
    assert not list(tmp_path.iterdir())


def test_part_of_the_chair():
    net, box = cf.load(shared("public/onnx/chair.onnx")), cf.Box([-1, 0, -1], [0, 0.2, 1])
    found = cf.boundary(net, box)
    assert len(found) > 1000
    assert np.abs(net(found.vertices)).max() < 1e-9
    edges, counts = np.unique(
        trimesh.Trimesh(found.vertices, found.faces, process=False).edges_sorted,
        axis=0,
        return_counts=True,
    )
    middles = found.vertices[edges].mean(axis=1)
    on_walls = (np.abs([middles - box.lower, middles - box.upper]) < 1e-13).any(axis=(0, 2))
    assert np.array_equal(counts, 2 - on_walls)


def test_a_slice_of_pieces_or_parts_is_a_list_of_them():
    for found in (cf.boundary(ball(2), BOX), cf.preimage(ball(2), cf.wins(0), BOX)):
        expected = [found[row].vertices.tolist() for row in (1, 2)]
        assert [each.vertices.tolist() for each in found[1:3]] == expected
