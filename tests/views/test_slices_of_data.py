"""Domains that are made from data points."""

import numpy as np
import pytest

import conefold as cf

X = np.random.default_rng(0).normal(size=(40, 5)) * [5, 1, 3, 0.1, 0] + [1, 2, 3, 4, 0.1]


def test_the_principal_plane_is_spanned_by_the_leading_eigenvectors_of_the_covariance():
    plane = cf.Slice.principal(X, margin=0)
    variances, vectors = np.linalg.eigh(np.cov(X.T))
    assert np.abs(plane.directions @ vectors[:, :-3:-1]) == pytest.approx(np.eye(2), abs=1e-12)
    assert f"{100 * variances[-1] / variances.sum():.3g}%" in plane.names[0]
    assert plane.origin == pytest.approx(X.mean(axis=0))
    U = plane.coordinates(X)
    assert plane.within.lower == pytest.approx(U.min(axis=0))
    assert plane.within.upper == pytest.approx(U.max(axis=0))
    assert np.all(plane.embed(U)[:, 4] == 0.1)  # a constant input does not move by an ulp


@pytest.mark.parametrize("scale", [1e-150, 1e150])
def test_the_principal_plane_has_no_scale_of_its_own(scale):
    plain, scaled = cf.Slice.principal(X), cf.Slice.principal(X * scale)
    assert scaled.directions == pytest.approx(plain.directions)
    assert scaled.names == plain.names


def test_a_slice_along_inputs_has_them_as_its_coordinates():
    line = cf.Slice.along(X[0], [3, 1])
    assert line.names == ("x3", "x1")
    assert line.embed([7, 8]).tolist() == [X[0, 0], 8, X[0, 2], 7, X[0, 4]]


def test_clipping_a_slice_keeps_the_points_whose_inputs_are_in_range():
    plane, box = cf.Slice.through(*X[:3]), cf.Box(-1, [np.inf, 2.5, 6, 5, 1])
    clipped = plane & box
    U = np.random.default_rng(1).uniform(plane.within.lower, plane.within.upper, (500, 2))
    assert np.array_equal(clipped.contains(U), box.contains(plane.embed(U)))
    assert 0 < clipped.contains(U).mean() < 1
    assert clipped.names == plane.names


def test_a_box_around_an_image():
    box = cf.Box.around([[0, 0.5], [1, 1]], [0.25, 0.25, 0.25, 0], clip=cf.Box(0, 1))
    assert (box.lower.tolist(), box.upper.tolist()) == ([0, 0.25, 0.75, 1], [0.25, 0.75, 1, 1])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: cf.Slice.principal(X[:2]), "vary in 1 direction"),
        (lambda: cf.Slice.principal(X[:3] + 1e9, dimension=3), "vary in 2 directions"),
        (lambda: cf.Slice.principal(X[:1]), "vary in 0 directions"),
        (lambda: cf.Slice.principal(X[0]), "one a row"),
        (lambda: cf.Slice.principal(X, dimension=0), "whole number from 1"),
        (lambda: cf.Slice.principal(X, margin=-1), "zero or more"),
        (lambda: cf.Slice.along(X[0], [1, 1]), "each once"),
        (lambda: cf.Slice.along(X[0], [5]), "index from 0 to 4"),
        (lambda: cf.Slice.along(X[0], [0, 1], names="ab"), "a list of 2 names"),
        (lambda: cf.Box.around([0, 0], -1), "zero or more"),
        (lambda: cf.Box.around([0, 0], [1, 1, 1]), "each of the 2"),
        (lambda: cf.Box.around([0, 1.5], 1, clip=cf.Box(0, 1)), "coordinate 1 of the point is 1.5"),
        (lambda: cf.Box.around([0, 0], 1, clip=(0, 1)), "give a Box"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(cf.InputError, match=message):
        make()
