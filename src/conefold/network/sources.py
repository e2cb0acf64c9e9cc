"""What a question takes in the place of a network."""

from typing import TypeAlias

from conefold.network.network import Network

Source: TypeAlias = object
"""Whatever `cf.load` takes. PyTorch and scikit-learn give their models no type in common."""


def as_network(source: Source) -> Network:
    from conefold.formats import load

    return load(source)
