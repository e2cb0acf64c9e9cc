"""Polytopes for any labelled rows, and the network that scores them.

`sketch` finds a few large polytopes that get most rows right, and decides how new points are
classified. `mend` makes them exact while changing as little of space as it can. `wire` turns the
result into layers. The first two work on standardised features.
"""
