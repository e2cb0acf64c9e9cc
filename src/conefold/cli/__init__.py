"""The command line: parsing and printing only.

`--help` imports every module of this package, so they import numpy and the rest of conefold inside
the functions that need them.
"""

from conefold.cli.process import main

__all__ = ["main"]
