"""conefold predict"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from conefold.cli.commands._tables import TableFile
from conefold.cli.data import DataOptions
from conefold.cli.options import Json, ModelOptions
from conefold.cli.printing import counted, note, show
from conefold.cli.saving import choose_writer
from conefold.errors import InputError

if TYPE_CHECKING:
    from conefold.arrays import Floats, Integers
    from conefold.network import Network

_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n]")
_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?")


def command(
    model: ModelOptions,
    file: TableFile,
    target: Annotated[
        str | None,
        Option(metavar="COLUMN", help="The column of true labels, to report the accuracy."),
    ] = None,
    outputs: Annotated[
        bool | None,
        Option(
            "--outputs/--no-outputs",
            help="Add the network's outputs. Default: if its classes have no names.",
        ),
    ] = None,
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write a .csv file instead of printing.", readable=False),
    ] = None,
    divide_by: Annotated[
        float | None, Option(metavar="NUMBER", help="Divide the inputs first, as pixels by 255.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Predict a class for each row of a table, as CSV.

    Columns are matched by name if the model and the table have names, and otherwise by position.

    Examples:
      conefold predict model.onnx plants.csv
      conefold predict model.onnx plants.csv --target species --out predictions.csv
    """
    write = out and choose_writer(out, {".csv": _write_csv})
    if out and out.exists() and file.data.exists() and out.samefile(file.data):
        raise InputError(f"--out {out} would replace the table that is read; choose another name")
    net = model.load()

    from conefold.formats.tables import classes_for

    # Other commands take any labels, but an accuracy needs the model's classes.
    truth = None if target is None else classes_for(file.read(), target, net)
    sample = DataOptions(**vars(file), target=target, divide_by=divide_by).read(net)
    assert sample is not None  # there is a file
    with_outputs = net.class_names is None if outputs is None else outputs
    winners, values = _evaluate(net, sample.X, with_outputs=with_outputs)
    names = net.class_names or range(net.n_classes)
    facts: dict[str, Any] = {"predictions": [names[winner] for winner in winners]}
    if with_outputs:
        facts["outputs"] = values
    if truth is not None:
        right = int((winners == truth).sum())
        facts["accuracy"] = right / len(truth)
        note(f"accuracy {facts['accuracy']:.1%}: {right:,} of {counted(len(truth), 'row')}")
    lines = _csv_lines(facts["predictions"], values)
    if write and out:
        write(lines, out)
        lines = iter([f"{counted(len(winners), 'prediction')} written to {out}"])
    show(facts, lines, as_json=as_json)


def _evaluate(
    net: "Network", points: "Floats", *, with_outputs: bool
) -> tuple["Integers", "Floats"]:
    """The winners (rows,) and the outputs (rows, outputs or 0), in blocks that bound the memory."""
    import numpy as np

    from conefold.arrays import blocks

    width = max(layer.n_outputs for layer in net.layers)
    parts = [points[rows] for rows in blocks(len(points), width)]
    values = [net(part) if with_outputs else np.empty((len(part), 0)) for part in parts]
    return np.concatenate([net.predict(part) for part in parts]), np.concatenate(values)


def _csv_lines(predictions: list[object], values: "Floats") -> Iterator[str]:
    yield ",".join(["prediction", *(f"output_{index}" for index in range(values.shape[1]))])
    cells = {label: _cell(str(label)) for label in set(predictions)}
    for label, row in zip(predictions, values.tolist(), strict=True):
        yield ",".join([cells[label], *map(repr, row)])


def _cell(text: str) -> str:
    """`text` as a cell that no spreadsheet runs as a formula, or splits at its own separator.

    >>> print(_cell("=1+1"), _cell("-1"), _cell("a;b"))
    '=1+1 -1 "a;b"
    """
    if _FORMULA.match(text) and not _NUMBER.fullmatch(text):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if re.search(r'^$|[,;"\t\r\n]', text) else text


def _write_csv(lines: Iterator[str], path: Path) -> None:
    from conefold.formats import whole_file

    text = "".join(f"{line}\n" for line in lines)
    with whole_file(path) as temporary:
        # Without a byte-order mark, Excel takes anything beyond ASCII for a Windows code page.
        temporary.write_bytes(text.encode("ascii" if text.isascii() else "utf-8-sig", "replace"))
