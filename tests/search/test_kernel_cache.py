"""Compiled kernels are kept on disk, and a bad disk is no error."""

import os
import subprocess
import sys

# A stand-in for the walk, which takes too long to compile several times over.
PROGRAM = """
import sys
from typing import NamedTuple
import numpy as np
from conefold.search import entries
from conefold.search.bundles import Bundle
from conefold.search.kernels import kernel

if sys.argv[1]:
    entries.fingerprint = lambda: sys.argv[1]

class Pair(NamedTuple):
    values: np.ndarray
    index: int

@kernel
def pick(pair):
    return pair.values[1, pair.index]

def twice(pair):
    return 2 * pick(pair)

bundle = Bundle(Pair(np.arange(6).reshape(2, 3), 2))
print(entries.machine_code(twice, bundle).call(bundle.address))
"""


def run(folder, cache, fingerprint=""):
    """What the program prints on standard error; it must give the right answer."""
    program = folder / "program.py"
    program.write_text(PROGRAM)
    settings = {
        "NUMBA_CACHE_DIR": str(cache),
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",  # with no other folder to try
    }
    done = subprocess.run(
        [sys.executable, program, fingerprint],
        env=os.environ | settings,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout) == (0, "10\n"), done.stderr
    return done.stderr


def test_it_compiles_at_first_after_damage_and_after_a_change_to_any_kernel(tmp_path):
    cache = tmp_path / "cache"
    assert "compiling" in run(tmp_path, cache)
    files = list(cache.rglob("*.nb[ic]"))
    assert files
    for file in files:
        file.write_bytes(file.read_bytes()[:40])
    assert "compiling" in run(tmp_path, cache)
    assert run(tmp_path, cache) == ""
    assert "compiling" in run(tmp_path, cache, fingerprint="edited")


def test_an_unwritable_cache_is_no_error(tmp_path):
    (tmp_path / "file").touch()
    assert "NUMBA_CACHE_DIR" in run(tmp_path, tmp_path / "file" / "cache")


def test_importing_the_package_imports_nothing_heavy():
    probe = "import sys, conefold; print(*sorted({'numba', 'numpy', 'scipy'} & set(sys.modules)))"
    done = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True, check=True)
    assert done.stdout == "\n"
