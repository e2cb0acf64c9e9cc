"""Classes and sets of outputs, as the commands name them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from conefold.cli.parsing import parse_box
from conefold.errors import InputError

if TYPE_CHECKING:
    from conefold.network import Network
    from conefold.queries.conditions.outputs import OutputSet


def class_names(net: "Network") -> Sequence[str]:
    return net.class_names or [f"class {index}" for index in range(net.n_classes)]


def parse_class(text: str, option: str, net: "Network") -> int:
    """The index of the class that has this name, or else this index."""
    names, typed = list(net.class_names or ()), text.strip()
    for key in (str, lambda name: name.strip().casefold()):
        fitting = [index for index, name in enumerate(names) if key(name) == key(text)]
        if len(fitting) == 1:
            return fitting[0]
    if typed.isdecimal() and len(typed) < 10 and int(typed) < net.n_classes:
        return int(typed)
    known = f"one of {', '.join(map(repr, names[:20]))}, or " if names else ""
    raise InputError(
        f"{option}: {text!r} does not name one class; give {known}an index from 0 to "
        f"{net.n_classes - 1}"
    )


def parse_outputs(
    net: "Network", classes: tuple[str, list[str] | None], boxes: tuple[str, list[str] | None]
) -> list["OutputSet"]:
    """The sets of a union. `classes` and `boxes` are each an option's name and its values."""
    from conefold.queries import wins

    sets: list[OutputSet] = [wins(parse_class(text, classes[0], net)) for text in classes[1] or ()]
    return sets + [parse_box(text, boxes[0], net.n_outputs, "output") for text in boxes[1] or ()]
