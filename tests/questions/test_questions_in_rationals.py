"""Preimages, ranges and verdicts of degenerate networks, against rational arithmetic."""

from dataclasses import replace
from itertools import cycle

import exactly
import numpy as np
import oracle
import pytest
from specimens import DOMAINS, NETWORKS, case

import conefold as cf

CELLS = ("vertices", "simplex")
_NETWORKS, _DIMENSIONS = cycle(NETWORKS), cycle([2, 3, 2, 1, 2])
CASES = [(next(_NETWORKS), domain, next(_DIMENSIONS)) for domain in DOMAINS]
CASES += [("ternary", "fixed_inputs", 0)]
pytestmark = [
    pytest.mark.parametrize(("network", "domain", "dimension"), CASES),
    pytest.mark.usefixtures("pruning"),
]


def posed(network, domain, dimension, seed, outputs):
    net, where = case(network, domain, dimension, seed, outputs, (3, 3 if dimension < 3 else 2))
    return net, where, oracle.regions(net, where)


@pytest.mark.parametrize("seed", [0])
def test_preimages_and_verdicts(network, domain, dimension, seed):
    net, where, regions = posed(network, domain, dimension, seed, outputs=2)
    for outputs in exactly.telling_sets(net, regions, np.random.default_rng(seed)):
        expected = exactly.parts_in(net, regions, outputs)
        for cell, workers in zip(CELLS, (2, 1), strict=True):
            found = cf.preimage(net, outputs, where, cell=cell, workers=workers)
            exactly.check_preimage(found, expected)
        verdict = cf.verify(net, domain=where, unsafe=outputs, cell=CELLS[len(regions) % 2])
        assert verdict.status == ("sat" if expected else "unsat")
        if expected and not isinstance(where, cf.Slice):
            assert found.contains(verdict.witness)


@pytest.mark.parametrize("seed", [1])
def test_classes(network, domain, dimension, seed):
    outputs, decision = [(3, "max"), (1, "min"), (3, "min"), (1, "max")][(seed + len(domain)) % 4]
    net, where, regions = posed(network, domain, dimension, seed, outputs)
    net = replace(net, decision=decision)
    together = cf.class_preimages(net, where, cell="vertices")
    for label, found in enumerate(together):
        expected = exactly.parts_in(net, regions, cf.wins(label))
        exactly.check_preimage(found, expected)
        exactly.check_preimage(cf.preimage(net, cf.wins(label), where, cell="simplex"), expected)
        verdict = cf.verify(net, domain=where, unsafe=cf.wins(label))
        assert verdict.status == ("sat" if expected else "unsat")


@pytest.mark.parametrize("seed", [2])
def test_ranges(network, domain, dimension, seed):
    net, where, regions = posed(network, domain, dimension, seed, outputs=2)
    for cell in CELLS:
        exactly.check_range(cf.output_range(net, where, cell=cell), net, where, regions)
