"""A counterexample as the competition's checkers read it."""

import numpy as np
from numpy.typing import ArrayLike

from conefold.formats.vnnlib.specification import Specification


def format_witness(specification: Specification, x: ArrayLike, y: ArrayLike) -> str:
    """The lines that follow "sat", without a final line break.

    Each number reads back as the same float64, and so also as the same float32 if it is one.

    >>> from conefold.formats.vnnlib import Tensor
    >>> X, Y = Tensor("X", "Real", (2,)), Tensor("Y", "Real", (1,))
    >>> print(format_witness(Specification(1, X, Y, ()), [0.5, -1e-7], [3]))
    ((X_0 0.5)
     (X_1 -0.0000001)
     (Y_0 3.0))
    """
    inputs, outputs = ([*map(_decimal, values)] for values in specification.flat(x, y))
    if specification.version == 1:
        names = specification.input_names + specification.output_names
        pairs = (f"({name} {value})" for name, value in zip(names, inputs + outputs, strict=True))
        return "(" + "\n ".join(pairs) + ")"
    lines = []
    for tensor, values in ((specification.inputs, inputs), (specification.outputs, outputs)):
        shape = ",".join(map(str, tensor.shape))
        lines += [f"{tensor.name} {tensor.element_type} [{shape}]", *values]
    return "\n".join(lines)


def _decimal(value: float) -> str:
    """With no exponent, because the grammars do not all allow one."""
    return np.format_float_positional(value + 0.0, unique=True, trim="0")
