"""Finding rows of words among others."""

import numpy as np
from numpy.typing import NDArray

from conefold.arrays import Booleans, Integers, Words


class Lookup:
    """An index over the rows of `words` (n, words)."""

    def __init__(self, words: Words) -> None:
        keys = _as_keys(words)
        self._order = np.argsort(keys)
        self._keys = keys[self._order]

    def find(self, words: Words) -> Integers:
        """(m,): the index of each row of `words` (m, words), or -1."""
        if not len(self._keys):
            return np.full(len(words), -1)
        keys = _as_keys(words)
        places = np.minimum(np.searchsorted(self._keys, keys), len(self._keys) - 1)
        return np.where(self._keys[places] == keys, self._order[places], -1)


def first_occurrences(words: Words) -> Integers:
    """The indices, ascending, of the rows that no earlier row equals."""
    return np.sort(np.unique(_as_keys(words), return_index=True)[1])


def precedes(first: Words, second: Words) -> Booleans:
    """(n,): whether each row of `first` sorts before that of `second`."""
    return np.asarray(_as_keys(first) < _as_keys(second))


def _as_keys(words: Words) -> NDArray[np.bytes_]:
    return np.ascontiguousarray(words).view(f"S{8 * words.shape[1]}").ravel()
