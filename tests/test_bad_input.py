"""Each kind of bad argument gets one error, which names the cause."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

import conefold as cf

NET = cf.Network.from_arrays([np.eye(2), np.ones((3, 2))], [[0, 0], [0, 1, 2]])
CLIPPED = replace(NET, clip=cf.Box([-1, -1], [1, 1]))
WIDE = cf.Network([cf.Layer(np.ones((1, 12)))])
ARRAYS = cf.Network.from_arrays

CASES = {
    r"layer 0: weight holds NaN at index \[0, 1\]": lambda: ARRAYS([[[1, np.nan]]], [[0]]),
    r"layer 1: bias holds an infinite value": lambda: ARRAYS([[[1]], [[1]]], [[0], [np.inf]]),
    r"sparse weight's data holds NaN": lambda: cf.Layer(sparse.csr_array([[np.nan]])),
    r"slope holds NaN": lambda: cf.Layer([[1]], slope=np.nan),
    r"weight must be a rectangular array": lambda: cf.Layer([[1, 2], [3]]),
    r"real numbers \(complex": lambda: cf.Layer([[1j]]),
    r"must be a matrix": lambda: cf.Layer([1, 2]),
    r"bias has shape \(3,\).*needs \.T": lambda: cf.Layer(np.ones((2, 3)), np.ones(3)),
    r"layer 1 takes 3 inputs, but layer 0 gives 2": lambda: ARRAYS([np.eye(2), np.eye(3)], [0, 0]),
    r"2 weights but 1 biases": lambda: ARRAYS([np.eye(2)] * 2, [0]),
    r"use Network.from_arrays": lambda: cf.Network([np.eye(2)]),
    r"head is 'relu'": lambda: replace(NET, head="relu"),
    r"class_names must be a list of 3": lambda: replace(NET, class_names="abc"),
    r"input_shape \(3, 1\)": lambda: replace(NET, input_shape=(3, 1)),
    r"points need 2 coordinates each": lambda: NET([[1, 2, 3]]),
    r"points holds NaN": lambda: NET([1, np.nan]),
    r"box is empty: coordinate 1 runs from 2 to 1": lambda: cf.Box([0, 2], [1, 1]),
    r"box is empty: coordinate 0 runs from inf": lambda: cf.Box(np.inf, np.inf),
    r"lower has 2 bounds and upper has 3": lambda: cf.Box([0, 0], [1, 1, 1]),
    r"A has shape \(1, 2\) and b \(2,\)": lambda: cf.Polyhedron([[1, 1]], [1, 1]),
    r"in 2 coordinates with one in 3": lambda: CLIPPED.clip & cf.Polyhedron([[1, 1, 1]], [1]),
    r"linearly dependent": lambda: cf.Slice([0, 0], [[1, 1], [2, 2]]),
    r"equal or in line": lambda: cf.Slice.through([0, 0], [1, 1], [3, 3]),
    r"domain is empty": lambda: cf.regions(NET, cf.Polyhedron([[1, 1], [-1, -1]], [0, -1e-9])),
    r"domain is empty: no": lambda: cf.boundary(NET, cf.Polyhedron([[0, 0]], [-1])),
    r"domain has 3 coordinates, but needs 2": lambda: cf.regions(NET, cf.Box([0] * 3, 1)),
    r"domain is a tuple; pass a set": lambda: cf.regions(NET, (0, 1)),
    r"slice lies in 3 inputs": lambda: cf.regions(NET, cf.Slice([0, 0, 0], [[1, 0, 0]])),
    r"input 1 outside the range -1 to 1": lambda: cf.regions(CLIPPED, cf.Box([0, 0], [1, 1.001])),
    r"input 0 outside the range": lambda: cf.regions(CLIPPED, cf.Slice([0, 0], [[1, 0]])),
    r"outside the range -1": lambda: cf.regions(CLIPPED, cf.Polyhedron([[1, 1]], [0])),
    r"too large for float64": lambda: cf.regions(ARRAYS([[[1e200]]] * 3, [1] * 3), cf.Box(0, 1)),
    r"workers is 0": lambda: cf.count_regions(NET, workers=0),
    r"timeout is nan": lambda: cf.count_regions(NET, timeout=np.nan),
    r"cell is 'lp'": lambda: cf.count_regions(NET, cell="lp"),
    r"batch_size is 0": lambda: cf.iter_regions(NET, batch_size=0),
    r"point is outside the domain": lambda: cf.region_at(NET, [2, 0], cf.Box(0, 1)),
    r"takes one point, not 2": lambda: cf.region_at(NET, np.eye(2)),
    r"the layer is 2": lambda: cf.regions(NET).after_layer(2),
    r"volumes .* up to 8 dimensions": lambda: cf.regions(WIDE, cf.Box(-1, 1)).volumes(),
    r"vertices .* up to 10 dimensions": lambda: cf.regions(WIDE, cf.Box(-1, 1))[0].vertices,
    r"a level needs one of them": lambda: cf.boundary(NET, level=1),
    r"output is 3": lambda: cf.boundary(NET, output=3),
    r"curved.*logits=True": lambda: cf.boundary(replace(NET, head="softmax"), None, 0, 0.5),
    r"never equals 1": lambda: cf.boundary(replace(NET, head="sigmoid"), None, 0, 1),
    r"boundary is unbounded": lambda: cf.boundary(NET, output=0, level=1).faces,
}


@pytest.mark.parametrize("message", CASES)
def test_the_error_names_the_cause(message):
    with pytest.raises(cf.ConefoldError, match=message) as raised:
        CASES[message]()
    assert isinstance(raised.value, ValueError)


def test_domains_that_just_fit_a_clipped_network_are_taken():
    diamond = cf.Polyhedron([[1, 1], [1, -1], [-1, 1], [-1, -1]], [1, 1, 1, 1])
    assert cf.count_regions(CLIPPED) == cf.count_regions(CLIPPED, diamond) == 4
    line = cf.Slice.through([0.1, 0.3], [0.9, -0.7], margin=9) & CLIPPED.clip
    assert cf.count_regions(CLIPPED, line) == 3
