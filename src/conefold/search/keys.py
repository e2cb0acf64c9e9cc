"""A name for a face that is the same from every cell around it.

Inside a face, each unit is positive, negative or zero, and no other face has the same signs. So
the signs identify it with no coordinates compared. A key is a 128-bit hash of them.
"""

from conefold.arrays import Words
from conefold.search.bits import scramble
from conefold.search.kernels import kernel
from conefold.search.maps import Maps


@kernel
def write_key(maps: Maps, stage: int, keys: Words, at: int) -> None:
    """Put in keys[at] the key of the face on which the units in `maps.zeros` vanish."""
    first, second = 1, 2
    for word in range(maps.stages.table[stage].stop_word):
        zeros = maps.zeros[word]
        positive = maps.above[word] & ~zeros
        first = scramble(scramble(first + zeros) + positive)
        second = scramble(scramble(second ^ positive) ^ zeros) + first
    keys[at, 0], keys[at, 1] = first, second
