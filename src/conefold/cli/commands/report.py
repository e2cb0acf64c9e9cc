"""conefold report"""

from pathlib import Path
from typing import Annotated

from typer import Option

from conefold.cli.domains import DomainOptions
from conefold.cli.options import Json, ModelOptions, SearchOptions
from conefold.cli.printing import show
from conefold.cli.saving import check_writable, out_option
from conefold.errors import Incomplete


def command(
    model: ModelOptions,
    where: DomainOptions,
    *,
    out: Annotated[Path, out_option("The page, as .html.")] = Path("report.html"),
    title: Annotated[
        str | None, Option(metavar="TEXT", help="The page's heading. Default: the model's file.")
    ] = None,
    as_json: Json = False,
    search: SearchOptions,
) -> None:
    """Write one HTML page about a network, which works offline.

    It has each class's share, the exact regions and boundary, and what each layer does. Without
    --timeout the searches take up to 30 seconds in all, and the page says what they left out.

    Examples:
      conefold report model.onnx --box=-1:1 --out report.html
      conefold report model.onnx --data plants.csv --target species --out plants.html
    """
    from conefold.views.report import report
    from conefold.views.report.page import check_path

    page = check_path(out)
    check_writable(page)
    net = model.load()
    scene = where.scene(net, shows_data=True)
    data = {key: scene.plot_options.get(key) for key in ("points", "labels", "names")}
    heading, cut_short = title or model.model.name, None
    try:
        report(net, scene.domain, out, title=heading, **data, **search.keywords)
    except Incomplete as error:
        cut_short = error
    size = page.stat().st_size
    facts = {"out": str(out), "bytes": size, "complete": not cut_short}
    show(facts, [f"wrote {out} ({size / 1e6:.2f} MB)"], as_json=as_json)
    if cut_short:
        raise cut_short
