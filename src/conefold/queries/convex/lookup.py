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
    rows = np.arange(len(keys))
    earliest = _earliest_alike(keys[:, 0])
    differs = keys.take(earliest, axis=0) != keys
    mistaken = np.flatnonzero(differs[:, 0] | differs[:, 1])  # next to none
    _, firsts, labels = np.unique(_as_keys(keys[mistaken]), return_index=True, return_inverse=True)
    earliest[mistaken] = mistaken[firsts[labels]]
    firsts = np.flatnonzero(earliest == rows)
    rows[firsts] = np.arange(len(firsts))
    return rows.take(earliest), firsts


def _earliest_alike(hashes: Integers) -> Integers:
    """(n,): for each hash, the first row with the same leading bits.

    The other bits make way for the row's number, as sorting is four times as quick as argsort.
    """
    spare = (1 << len(hashes).bit_length()) - 1
    ordered = hashes & ~spare
    ordered |= np.arange(len(hashes))
    ordered.sort()
    order = ordered & spare
    ordered -= order
    starts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1])[: len(hashes)])
    earliest = np.empty_like(order)
    earliest[order] = np.repeat(order[starts], np.diff(starts, append=len(hashes)))
    return earliest


def pair_off(keys: Words) -> Integers:
    """(n,): for each of the hashes (n, 2), another row with the same one, or -1."""
    labels, firsts = label_keys(keys)
    partners = np.full(len(keys), -1)
    later = np.flatnonzero(firsts[labels] != np.arange(len(keys)))
    partners[later], partners[firsts[labels[later]]] = firsts[labels[later]], later
    return partners


def _as_keys(words: Words) -> NDArray[np.bytes_]:
    return np.ascontiguousarray(words).view(f"S{8 * words.shape[1]}").ravel()
