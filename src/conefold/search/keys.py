"""A name for a face that is the same from every cell around it.

Inside a face, each unit is positive, negative or zero, and no other face has the same signs. So
the signs identify it with no coordinates compared. A key is a 128-bit hash of them.
"""

from conefold.arrays import Words
from conefold.search.bits import scramble
from conefold.search.kernels import kernel
from conefold.search.maps import Maps

_SALT = 0x2545F4914F6CDD1D  # any odd number with mixed bits


@kernel
def write_key(maps: Maps, stage: int, keys: Words, at: int) -> None:
    """Put in keys[at] the key of the face on which the units in `maps.zeros` vanish."""
    first = second = 0
    for word in range(maps.stages.table[stage].stop_word):  # in a sum, no word waits for another
        # What cannot cut counts as zero, so it does not matter which class's own lead that is.
        zeros, salt = maps.zeros[word] | ~maps.stages.cuts[word], _SALT * (word + 1)
        positive = maps.above[word] & ~zeros
        first += scramble(scramble(zeros + salt) + positive)
        second += scramble(scramble(positive ^ salt) ^ zeros)
    keys[at, 0], keys[at, 1] = first, second
