"""The options that say where to search."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from conefold.cli.parsing import parse_box

if TYPE_CHECKING:
    from conefold.network import Network
    from conefold.sets import Domain


@dataclass(frozen=True)
class Scene:
    """Where to search, or None for the network's own domain; and what `cf.plot` is to add."""

    domain: "Domain | None"
    plot_options: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class DomainOptions:
    """The domain of a search."""

    box: Annotated[
        str | None,
        Option(
            metavar="RANGES",
            help="LOW:HIGH or a fixed value for each input, as in --box=-1:1,0:5,0.5. One range "
            "serves all. Default: the model's own domain, or all of space.",
        ),
    ] = None

    def scene(self, net: "Network") -> Scene:
        return Scene(None if self.box is None else parse_box(self.box, "--box", net.n_inputs))
