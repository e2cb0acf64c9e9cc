"""Compiled kernels are kept on disk, and a bad disk is no error."""

import os
import subprocess
import sys

from conefold.search import entries

# A stand-in for the walk, which takes too long to compile several times over.
PROGRAM = """
from typing import NamedTuple
import numpy as np
from conefold.search.bundles import Bundle
from conefold.search.entries import machine_code
from conefold.search.kernels import kernel

class Pair(NamedTuple):
    values: np.ndarray
    index: int

@kernel
def pick(pair):
    return pair.values[1, pair.index]

def twice(pair):
    return 2 * pick(pair)

bundle = Bundle(Pair(np.arange(6).reshape(2, 3), 2))
print(machine_code(twice, bundle).call(bundle.address))
"""


def run(folder, cache, prelude=""):
    """What the program prints on standard error; it must give the right answer."""
    program = folder / "program.py"
    program.write_text(prelude + PROGRAM)
    settings = {
        "NUMBA_CACHE_DIR": str(cache),
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",  # with no other folder to try
    }
    done = subprocess.run(
        [sys.executable, program], env=os.environ | settings, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (0, "10\n"), done.stderr
    return done.stderr


def test_only_the_first_run_compiles_and_says_so(tmp_path):
    assert "compiling" in run(tmp_path, tmp_path / "cache")
    assert run(tmp_path, tmp_path / "cache") == ""


def test_a_damaged_cache_is_replaced(tmp_path):
    run(tmp_path, tmp_path / "cache")
    files = list((tmp_path / "cache").rglob("*.nb[ic]"))
    assert files
    for file in files:
        file.write_bytes(file.read_bytes()[:40])
    assert "compiling" in run(tmp_path, tmp_path / "cache")
    assert run(tmp_path, tmp_path / "cache") == ""


def test_a_change_to_any_kernel_compiles_again(tmp_path):
    edit = "import conefold.search.entries as entries; entries._fingerprint = lambda: {!r}\n"
    assert "compiling" in run(tmp_path, tmp_path / "cache", edit.format(entries._fingerprint()))
    assert "compiling" in run(tmp_path, tmp_path / "cache", edit.format("edited"))


def test_an_unwritable_cache_is_no_error(tmp_path):
    (tmp_path / "file").touch()
    assert "NUMBA_CACHE_DIR" in run(tmp_path, tmp_path / "file" / "cache")


def test_importing_the_package_imports_nothing_heavy():
    probe = "import sys, conefold; print(*sorted({'numba', 'numpy', 'scipy'} & set(sys.modules)))"
    done = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True, check=True)
    assert done.stdout == "\n"
