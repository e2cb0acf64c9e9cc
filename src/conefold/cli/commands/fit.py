"""conefold fit"""

import re
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from conefold.cli.commands._tables import TableFile
from conefold.cli.options import Json
from conefold.cli.printing import columns, counted, note, show
from conefold.cli.saving import choose_writer
from conefold.errors import InputError

if TYPE_CHECKING:
    from conefold.arrays import Floats, Integers
    from conefold.construct import ConeClassifier
    from conefold.formats.tables import Table
    from conefold.network import Network

_FEW_CLASSES = 20  # a column with more different values may be a measurement or a name
_FOLDS, _ENOUGH_ROWS = 5, 1000  # the trials stop once so many rows are tested


def command(
    file: TableFile,
    target: Annotated[
        str, Option(metavar="COLUMN", help="The column of labels, by name or by index from 0.")
    ],
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="Save the network, as .onnx or .npz.", readable=False),
    ] = None,
    ignore: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Leave a column out. May be repeated.")
    ] = None,
    held_out: Annotated[
        bool, Option("--held-out/--no-held-out", help="Measure the accuracy on unseen rows.")
    ] = True,
    max_training_error: Annotated[
        float,
        Option(metavar="SHARE", help="Let this share of the rows be wrong, for a smaller network."),
    ] = 0.0,
    max_units: Annotated[
        int, Option(metavar="N", help="Stop if the network would be larger.")
    ] = 50_000,
    as_json: Json = False,
) -> None:
    """Build a classifier for a table, with no gradient descent.

    The network is built on all rows. The held-out accuracy is that of trial fits, each of which is
    tested on a fifth of the rows that it has not seen. Text columns are one-hot encoded.

    Examples:
      conefold fit plants.csv --target species --out model.onnx
      conefold fit noisy.xlsx --target label --max-training-error 0.1 --out small.onnx
    """
    write = out and choose_writer(out, {".onnx": _save, ".npz": _save})

    from dataclasses import replace

    from conefold.construct import ConeClassifier
    from conefold.formats.tables import encode

    table = file.read()
    class_names, labels = _classes(table, target)
    points, feature_names, categories = encode(table.without(target, *ignore or ()))
    model = ConeClassifier(max_training_error=max_training_error, max_units=max_units)
    _fit(model, points, labels, table)
    net = replace(
        model.network_, feature_names=feature_names, categories=categories, class_names=class_names
    )
    if net.dtype != "float32":
        note("the network is in float64, because float32 cannot tell some of the rows apart")
    facts = {
        "rows": len(points),
        "features": net.n_inputs,
        "classes": class_names,
        "polytopes": len(model.polytopes_),
        "units": net.n_units,
        "layers": len(net.layers),
        "dtype": net.dtype,
        "training_accuracy": model.score(points, labels),
    }
    if write and out:
        write(net, out)
    hits = _trials(model, points, labels) if held_out else []
    facts |= {"held_out_accuracy": sum(hits) / len(hits) if hits else None}
    facts |= {"held_out_rows": len(hits)}
    show({**facts, "out": out and str(out)}, _lines(facts, out), as_json=as_json)


def _classes(table: "Table", target: str) -> tuple[list[str], "Integers"]:
    """The names of the classes, and each row's index into them."""
    import numpy as np

    given = table.labels(target)
    classes, labels = np.unique(given, return_inverse=True)
    column = f"{table.source}: {table.column(target)}"
    if len(classes) < 2:
        raise InputError(f"{column} holds only one label; a classifier needs at least two")
    if len(classes) > _FEW_CLASSES and (given.dtype.kind == "f" or 2 * len(classes) > len(given)):
        raise InputError(
            f"{column} has {len(classes):,} different values in {len(given):,} rows, so it seems "
            "to hold no classes; choose another --target, or group its values"
        )
    return [str(label) for label in classes.tolist()], labels


def _fit(model: "ConeClassifier", points: "Floats", labels: "Integers", table: "Table") -> None:
    """Fit, and speak of rows as the file numbers them and of options as they are typed."""
    from conefold.construct import EqualRowsWarning, NotSeparable
    from conefold.construct.equal_rows import describe_equal_rows

    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", EqualRowsWarning)
            model.fit(points, labels)
    except NotSeparable as error:
        places = ", ".join(map(table.place, error.rows[:8]))
        raise InputError(
            f"{table.source}: rows with different labels differ only by rounding ({places}); "
            "round the numbers, or subtract any large offset from them"
        ) from None
    except InputError as error:
        raise InputError(re.sub(r"\bmax_\w+=?", _as_flag, str(error))) from None
    for message in (warning.message for warning in caught):
        if isinstance(message, EqualRowsWarning):
            message = describe_equal_rows(message.groups, table.place)
        note(f"warning: {message}")


def _as_flag(keyword: re.Match[str]) -> str:
    return "--" + keyword[0].replace("_", "-").replace("=", " ")


def _trials(model: "ConeClassifier", points: "Floats", labels: "Integers") -> list[bool]:
    """For some rows, whether a model like this one gets them right without having seen them."""
    import numpy as np
    from sklearn.base import clone

    shuffled = np.random.default_rng(0).permutation(len(labels))
    shuffled = shuffled[np.bincount(labels)[labels[shuffled]] > 1]  # a class needs its only row
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    trial = clone(model).set_params(max_units=2 * model.max_units)  # it may come out larger
    hits: list[bool] = []
    for held in (by_class[fold::_FOLDS] for fold in range(_FOLDS)):
        if len(held) and len(hits) < _ENOUGH_ROWS:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", UserWarning)  # the fit on all rows has given them
                trial.fit(np.delete(points, held, axis=0), np.delete(labels, held))
            hits += (trial.predict(points[held]) == labels[held]).tolist()
    return hits


def _save(net: "Network", path: Path) -> None:
    net.save(path)


def _lines(facts: dict[str, Any], out: Path | None) -> list[str]:
    data = [counted(facts["rows"], "row"), counted(facts["features"], "feature")]
    size = f"{counted(facts['units'], 'ReLU unit')} in {facts['layers']} layers"
    held_out = "not measured"
    if facts["held_out_rows"]:
        rows = counted(facts["held_out_rows"], "row")
        held_out = f"{_percent(facts['held_out_accuracy'])} on {rows} that trial fits did not see"
    return columns(
        [
            ("data", ", ".join([*data, f"{len(facts['classes']):,} classes"])),
            ("network", f"{size}, for {facts['polytopes']:,} polytopes; {facts['dtype']}"),
            ("training accuracy", _percent(facts["training_accuracy"])),
            ("held-out accuracy", held_out),
            ("saved", out or "nothing; add --out model.onnx"),
        ]
    )


def _percent(share: float) -> str:
    return f"{share if share == 1 else min(share, 0.999):.1%}"  # 100% must mean every row
