"""--exact, and the count of signs that the ordinary run decides by tolerance."""

import json

import pytest
from typer.testing import CliRunner

import conefold as cf
from conefold.cli.app import make_app


@pytest.mark.parametrize(
    ("command", "key", "rounded", "exact"),
    [
        ("regions", "regions", 2, 3),
        ("boundary --level 0", "pieces", 2, 3),
        ("preimage --outputs=-1:1", "parts", 2, 3),
    ],
)
def test_two_planes_one_bit_apart(tmp_path, command, key, rounded, exact):
    weights = [[[1, 0], [1, 0], [0, 1]], [[0, 0, 1]]]
    cf.Network.from_arrays(weights, [[-0.5, -0.5 - 2.0**-53, 1], [-1.5]]).save(tmp_path / "net.npz")
    name, *options = command.split()
    line = [name, str(tmp_path / "net.npz"), "--box=0:1", "--json", *options]
    plain, certain = (CliRunner().invoke(make_app(), line + more) for more in ([], ["--exact"]))
    assert json.loads(plain.stdout)[key] == rounded
    assert json.loads(plain.stdout)["signs_by_tolerance"] > 0
    assert "--exact" in plain.stderr
    assert json.loads(certain.stdout)[key] == exact
    assert json.loads(certain.stdout)["signs_by_tolerance"] == 0
