"""conefold regions"""

from conefold.cli.domains import DomainOptions
from conefold.cli.options import Cell, CellKind, Json, ModelOptions, SearchOptions
from conefold.cli.printing import counted, show


def command(
    model: ModelOptions,
    where: DomainOptions,
    search: SearchOptions,
    cell: CellKind = Cell.auto,
    as_json: Json = False,
) -> None:
    """Count or draw the linear regions.

    Examples:
      conefold regions model.onnx --box=-1:1
    """
    net = model.load()
    scene = where.scene(net)

    from conefold.queries import count_regions

    count = count_regions(net, scene.domain, cell=cell.value, **search.keywords)
    show({"regions": count}, [counted(count, "region")], as_json=as_json)
