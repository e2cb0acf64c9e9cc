"""The sizes past which a specification is refused."""

MAX_BYTES = 2**26  # once it is unpacked
MAX_ALTERNATIVES = 2**16  # in disjunctive form, before empty boxes are dropped
MAX_EXPANDED = 2**21  # comparisons and connectives in all alternatives, less those common to all
MAX_ENTRIES = 2**26  # in the boxes and matrices of all cases
MAX_DIGITS = 1100  # in one number; enough to spell any float64 exactly
MAX_BITS = 2**14  # of a fraction that arithmetic on such numbers gives
