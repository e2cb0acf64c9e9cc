"""What all tests share."""

import os
import signal
import subprocess
import sys

import pytest

_ASK_EVERYTHING = """
import sys, numpy as np, conefold as cf
rng, cell, box = np.random.default_rng(0), sys.argv[1], cf.Box(-1, 1)
size = 4 if cell == "vertices" else 6
net = cf.Network.from_arrays([rng.normal(size=(17, size)), rng.normal(size=(2, 17))], [-2.0, 0.0])
cf.regions(net, box, cell=cell), cf.boundary(net, box, cell=cell)
cf.preimage(net, cf.wins(0), box, cell=cell), cf.output_range(net, box, cell=cell)
if cell == "vertices":
    cf.count_regions(net, box, exact=True)
else:
    cf.nearest(net, np.ones(size), box, np.inf)
"""


@pytest.fixture(autouse=True, scope="session")
def _hear_ctrl_c():
    """A shell starts its background jobs deaf to Ctrl-C."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _prune_small_searches_too(monkeypatch):
    monkeypatch.setattr("conefold.queries.running._FEW_CORNERS", 0)


def pytest_sessionstart(session):
    """Compile the kernels before pytest's workers start, so that they do not each compile all."""
    if getattr(session.config.option, "numprocesses", None):  # only in the process that leads them
        os.environ.setdefault("OMP_NUM_THREADS", "1")  # the workers fill the cores already
        jobs = [[sys.executable, "-c", _ASK_EVERYTHING, cell] for cell in ("vertices", "simplex")]
        for process in [subprocess.Popen(job) for job in jobs]:
            process.wait()
