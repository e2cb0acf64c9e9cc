"""Finding rows of words among others."""

import numpy as np
from numpy.typing import NDArray

from conefold.arrays import Integers, Words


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


def label_keys(keys: Words) -> tuple[Integers, Integers]:
    """Number the distinct hashes (n, 2) as they first occur: each row's number, and those rows."""
    order = np.argsort(keys[:, 0])
    differs = np.diff(keys[order], axis=0) != 0
    if np.any(differs[:, 1] & ~differs[:, 0]):  # half a hash almost always tells them apart
        order = np.lexsort(keys.T)
        differs = np.diff(keys[order], axis=0) != 0
    is_new = np.append(True, differs[:, 0] | differs[:, 1])[: len(keys)]
    earliest = np.empty(len(keys), np.int64)
    earliest[order] = np.minimum.reduceat(order, np.flatnonzero(is_new))[np.cumsum(is_new) - 1]
    is_first = earliest == np.arange(len(keys))
    return (np.cumsum(is_first) - 1)[earliest], np.flatnonzero(is_first)


def pair_off(keys: Words) -> Integers:
    """(n,): for each of the hashes (n, 2), another row with the same one, or -1."""
    labels, firsts = label_keys(keys)
    partners = np.full(len(keys), -1)
    later = np.flatnonzero(firsts[labels] != np.arange(len(keys)))
    partners[later], partners[firsts[labels[later]]] = firsts[labels[later]], later
    return partners


def _as_keys(words: Words) -> NDArray[np.bytes_]:
    return np.ascontiguousarray(words).view(f"S{8 * words.shape[1]}").ravel()
