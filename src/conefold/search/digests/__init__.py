"""Linear bounds that a cell hands down to its children, once few of its units are loose.

A *digest* is a relaxation (see relaxation.py) without the units of known sign: it holds the forms
of the loose units and of the scores, and nothing else. Most cells of a search have only a few loose
units, so their digests are tiny beside the network.
"""

from conefold.search.digests.comparing import stays_behind
from conefold.search.digests.condensing import condense
from conefold.search.digests.digest import Digests, make_digests
from conefold.search.digests.inheriting import inherit

__all__ = ["Digests", "condense", "inherit", "make_digests", "stays_behind"]
