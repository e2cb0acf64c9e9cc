"""conefold regions"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from conefold.cli.domains import DomainOptions
from conefold.cli.options import Cell, CellKind, Exact, Json, ModelOptions, SearchOptions
from conefold.cli.printing import counted, note, show, tolerance_used
from conefold.cli.saving import (
    PICTURES,
    STREAMS,
    PictureOrParquetFile,
    check_drawable,
    choose_writer,
)
from conefold.cli.scaling import ScaleOptions
from conefold.errors import Incomplete, InputError

WRITERS = {**PICTURES, **STREAMS}


class Shade(StrEnum):
    MOSAIC = "mosaic"
    CLASS = "class"
    GRADIENT = "gradient"
    SIZE = "size"


def command(
    model: ModelOptions,
    where: DomainOptions,
    *,
    out: PictureOrParquetFile = None,
    shade: Annotated[
        Shade | None,
        Option(metavar="BY", help="Colour the picture by class, gradient or size, or as a mosaic."),
    ] = None,
    as_json: Json = False,
    search: SearchOptions,
    scale: ScaleOptions,
    checkpoint: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Keep a count's progress in this file, and go on from it.",
            readable=False,
        ),
    ] = None,
    cell: CellKind = Cell.auto,
    exact: Exact = False,
) -> None:
    """Count, draw or save the linear regions.

    Examples:
      conefold regions model.onnx --box=-1:1 --json
      conefold regions model.onnx --box=-1:1,-1:1,0.5 --out regions.png --shade class
      conefold regions model.onnx --data points.csv --row 0 --radius 0.01 --clip 0:1
      conefold regions model.onnx --box=-1:1 --estimate
      conefold regions model.onnx --box=-1:1 --out regions.parquet --resume
    """
    if shade and not (out and out.suffix.lower() in PICTURES):
        raise InputError("--shade colours a picture; name one, as --out regions.png")
    if checkpoint and out:
        raise InputError("--checkpoint is for a count; a run to a .parquet file keeps its own")
    scale.check(out, can_resume=bool(checkpoint))
    write = out and choose_writer(out, WRITERS)
    net = model.load()
    scene = where.scene(net)
    keywords = {"cell": cell.value, "exact": exact, "client": scale.scheduler, **search.keywords}
    if scale.takes_over(out):
        return scale.answer("regions", net, scene.domain, out=out, as_json=as_json, **keywords)
    if out and out.suffix.lower() in PICTURES:
        check_drawable(net, scene.domain)

    from conefold.queries import regions

    found: Any
    cut_short: Incomplete | None
    try:
        if out:
            found = regions(net, scene.domain, **keywords)
            count, close_calls = len(found), found.signs_by_tolerance
        else:
            count, close_calls = _count(net, scene.domain, checkpoint, **keywords)
    except Incomplete as error:  # a program that reads "regions" must not take a part for the whole
        found, cut_short = error.partial, error
        count = len(found) if out else found
        facts = {"regions": None, "complete": False, "found": count}
        show(facts, [f"incomplete: at least {counted(count, 'region')}"], as_json=as_json)
    else:
        cut_short, facts = None, {"regions": count, "complete": True, **tolerance_used(close_calls)}
        show(facts, [counted(count, "region")], as_json=as_json)
    if out and write:
        shading = (shade or Shade.MOSAIC).value
        write(found, out, shade=shading, **scene.plot_options, **search.for_pictures)
        note(f"wrote {out}")
    if cut_short:
        raise cut_short


def _count(
    net: Any, domain: Any, checkpoint: Path | None, *, exact: bool, **options: Any
) -> tuple[int, int | None]:
    from conefold.queries.partitions.enumerating import tally
    from conefold.queries.problem import pose
    from conefold.queries.running import Options

    return tally(pose(net, domain, exact=exact), Options(**options), checkpoint)
