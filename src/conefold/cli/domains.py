"""The options that say where to search."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from conefold.cli.data import DataOptions

if TYPE_CHECKING:
    from conefold.arrays import Floats
    from conefold.network import Network
    from conefold.sets import Domain


@dataclass(frozen=True)
class Scene:
    """What the options amount to."""

    domain: "Domain | None"  # None for the network's own
    plot_options: dict[str, Any] = field(default_factory=dict)  # data points and names
    point: "Floats | None" = None  # (inputs,): that of --row


@dataclass(frozen=True, kw_only=True)
class DomainOptions:
    """The domain of a search."""

    box: Annotated[
        str | None,
        Option(
            metavar="RANGES",
            help="LOW:HIGH or a fixed value for each input, as in --box=-1:1,0:5,0.5; on a slice, "
            "for each of its axes. One range serves all. Default: the model's own domain, or all "
            "of space.",
        ),
    ] = None
    table: DataOptions = field(default_factory=DataOptions)
    through: Annotated[
        str | None,
        Option(metavar="ROWS", help="Slice: the line through two rows, or plane through three."),
    ] = None
    principal: Annotated[
        bool, Option("--principal", help="Slice: the plane along which the data vary most.")
    ] = False
    features: Annotated[
        str | None,
        Option(metavar="NAMES", help="Slice: these inputs vary, and the others are as in --row."),
    ] = None
    row: Annotated[
        int | None, Option(metavar="N", help="A row of the table. The first row of data is 0.")
    ] = None
    radius: Annotated[
        float | None,
        Option(metavar="R", help="The box of this radius around --row, or a slice's origin."),
    ] = None
    clip: Annotated[
        str | None,
        Option(metavar="RANGES", help="Keep the inputs within these ranges, as in --clip 0:1."),
    ] = None
    margin: Annotated[
        float | None,
        Option(metavar="SHARE", help="How far a slice reaches past its points, as in 0.25."),
    ] = None

    def scene(self, net: "Network") -> Scene:
        from conefold.cli.scenes import make_scene

        return make_scene(self, net)
