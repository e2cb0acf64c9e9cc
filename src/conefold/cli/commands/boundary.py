"""conefold boundary"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from conefold.cli.domains import DomainOptions
from conefold.cli.options import Cell, CellKind, Json, Logits, ModelOptions, SearchOptions
from conefold.cli.printing import columns, counted, note, show
from conefold.cli.saving import PICTURES, PictureFile, check_drawable, choose_writer
from conefold.errors import Incomplete

if TYPE_CHECKING:
    from conefold.queries import Boundary

WRITERS = {**PICTURES}

_MEASURES = {2: "length", 3: "area"}  # in more dimensions, measuring takes longer than searching


def command(
    model: ModelOptions,
    where: DomainOptions,
    *,
    output: Annotated[
        int | None, Option(metavar="K", help="Find a level set of this output, counted from 0.")
    ] = None,
    level: Annotated[
        float | None, Option(metavar="VALUE", help="The value that the output is to equal.")
    ] = None,
    logits: Logits = False,
    out: PictureFile = None,
    as_json: Json = False,
    search: SearchOptions,
    cell: CellKind = Cell.auto,
) -> None:
    """Find the decision boundary, or a level set of an output.

    Examples:
      conefold boundary model.onnx --box=-1:1,-1:1,0.5 --out classes.png
      conefold boundary model.onnx --box=-1:1 --output 0 --level 0.5 --json
      conefold boundary mnist.onnx --data digits.csv --target 0 --divide-by 255 \\
          --through 0,1,2 --out plane.png
    """
    write = out and choose_writer(out, WRITERS)
    net = model.load()
    scene = where.scene(net)
    if out and out.suffix.lower() in PICTURES:
        check_drawable(net, scene.domain)

    from conefold.queries import boundary

    keywords = {"logits": logits, "cell": cell.value, **search.keywords}
    try:
        found, cut_short = boundary(net, scene.domain, output, level, **keywords), None
    except Incomplete as error:
        found, cut_short = error.partial, error

    facts = _describe(found)
    show(facts, _lines(facts), as_json=as_json)
    if out and write:
        write(found, out, **scene.plot_options, **search.for_pictures)
        note(f"wrote {out}")
    if cut_short:
        raise cut_short


def _describe(found: "Boundary") -> dict[str, Any]:
    import numpy as np

    from conefold.queries.outlines import problem_of

    if not found.complete:
        return {"pieces": None, "complete": False, "found": len(found)}
    dimension = problem_of(found).flat.dimension
    surface = found.dimensions < dimension
    measures = found.measures()[surface] if dimension in _MEASURES else None
    pairs, groups = np.unique(np.sort(found.classes[surface]), axis=0, return_inverse=True)
    net, groups = found.network, groups.ravel()
    names = net.class_names or [f"class {index}" for index in range(net.n_classes)]
    names = names if found.level is None else ["below", "above"]
    return {
        "pieces": len(found),
        "complete": True,
        "dimension": dimension,
        "output": found.output,
        "level": found.level,
        "plateaus": int(np.sum(~surface)),
        "measure": None if measures is None else measures.sum(),
        "bounded": None if measures is None else np.isfinite(measures).all(),
        "between": [
            {
                "classes": pair,
                "names": [names[index] for index in pair],
                "pieces": np.sum(groups == group),
                "measure": None if measures is None else measures[groups == group].sum(),
            }
            for group, pair in enumerate(pairs)
        ],
    }


def _lines(facts: dict[str, Any]) -> Iterator[str]:
    if not facts["complete"]:
        yield f"incomplete: at least {counted(facts['found'], 'piece')}"
        return
    if not facts["pieces"]:
        reason = "one class wins" if facts["level"] is None else "the output is off the level"
        yield f"0 pieces: {reason} on the whole domain"
        return

    def size(measure: float | None) -> str:
        if measure is None:
            return ""
        name = _MEASURES[facts["dimension"]]
        return f"infinite {name}" if measure == float("inf") else f"{name} {measure:.6g}"

    yield ", ".join(filter(None, [counted(facts["pieces"], "piece"), size(facts["measure"])]))
    rows = [
        ("", " | ".join(pair["names"]), f"{pair['pieces']:,}", size(pair["measure"]))
        for pair in facts["between"]
    ]
    if facts["plateaus"]:
        rows.append(("", "plateaus (whole regions)", f"{facts['plateaus']:,}", ""))
    yield from columns(rows, right=[2])
