"""A plane above a relaxed form, found by substituting for its loose units, last first.

Where t has a positive multiple, 1 stands in for it. Where it has a negative one, any tilt·z with a
tilt from 1 / least to 1 / most will do, and good tilts make the bound much tighter.
"""

from conefold.search.kernels import inline, kernel
from conefold.search.maps import Maps
from conefold.search.relaxation import LEAST, MOST, Relaxation


@inline
def reset_tilts(relaxation: Relaxation) -> None:
    """Take each loose unit to be on the side where most of its span lies."""
    for index in range(relaxation.state.n_loose):
        loose = relaxation.loose[index]
        least, most = relaxation.spans[LEAST, loose.unit], relaxation.spans[MOST, loose.unit]
        loose.tilt = 1 / (most if most > -least else least)


@kernel
def substitute(maps: Maps, relaxation: Relaxation) -> None:
    """Make the spare unit a plane that is nowhere on the cell below the form in `mix`."""
    size, forms, mix = maps.dimension, relaxation.forms, relaxation.mix
    for index in range(relaxation.state.n_loose - 1, -1, -1):
        loose = relaxation.loose[index]
        loose.lean = mix[size + 1 + index]
        if loose.lean >= 0:
            mix[size] += loose.lean
        else:
            factor, unit = loose.lean * loose.tilt, loose.unit
            for row in range(loose.n_rows):
                mix[row] += factor * forms[row, unit]

    steepness = 0.0
    for row in range(size + 1):
        maps.planes[row, maps.spare] = mix[row]
        steepness += abs(mix[row])
    maps.variance[0, maps.spare] = maps.variance[1, maps.spare] = steepness * steepness


@kernel
def retilt(maps: Maps, relaxation: Relaxation, share: float) -> None:
    """Move the tilts by `share` of the way to those that are tightest at `maps.summit`."""
    size, forms, point = maps.dimension, relaxation.forms, relaxation.point
    for row in range(size + 1):
        point[row] = maps.summit[row]
    for index in range(relaxation.state.n_loose):
        loose = relaxation.loose[index]
        value, unit = 0.0, loose.unit
        for row in range(loose.n_rows):
            value += forms[row, unit] * point[row]
        point[size + 1 + index] = 1.0 if loose.lean >= 0 else loose.tilt * value
        loose.value = value
        tightest = 1 / relaxation.spans[MOST if value > 0 else LEAST, unit]
        loose.tilt += share * (tightest - loose.tilt)
