"""conefold info"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from conefold.cli.options import Json, ModelOptions
from conefold.cli.printing import columns, show

if TYPE_CHECKING:
    from conefold.network import Network
    from conefold.sets import Box

_MOST_LISTED = 20


def command(model: ModelOptions, as_json: Json = False) -> None:
    """Show a model as conefold reads it.

    Examples:
      conefold info model.onnx
      conefold info model.nnet --json
    """
    net = model.load()
    facts = _describe(net)
    show(facts, _lines(net, facts["layers"]), as_json=as_json)


def _describe(net: "Network") -> dict[str, Any]:
    from conefold.network.layer import activation_name

    def bounds(box: "Box | None") -> dict[str, Any] | None:
        return None if box is None else {"lower": box.lower, "upper": box.upper}

    return {
        "inputs": net.n_inputs,
        "input_shape": net.input_shape,
        "outputs": net.n_outputs,
        "units": net.n_units,
        "head": net.head,
        "decision": net.decision,
        "dtype": net.dtype,
        "feature_names": net.feature_names,
        "class_names": net.class_names,
        "categories": net.categories,
        "domain": bounds(net.domain or net.clip),
        "clip": bounds(net.clip),
        "layers": [
            {
                "inputs": layer.n_inputs,
                "outputs": layer.n_outputs,
                "activation": activation_name(layer),
                "units": int(layer.can_cut.sum()),
                "weights": layer.weight.size,  # of a sparse matrix, those that it stores
                "sparse": layer.is_sparse,
            }
            for layer in net.layers
        ],
    }


def _lines(net: "Network", layers: list[dict[str, Any]]) -> Iterator[str]:
    shape = " x ".join(map(str, net.input_shape))
    domain = net.domain or net.clip
    rows = [
        ("inputs", f"{net.n_inputs:,}" + (f" ({shape})" if len(net.input_shape) > 1 else "")),
        ("features", net.feature_names and _listed(net.feature_names)),
        ("domain", _ranges(domain) if domain else "all of space (the file gives none)"),
        ("clipped to", net.clip and _ranges(net.clip)),
        ("outputs", f"{net.n_outputs:,}"),
        ("classes", net.class_names and _listed(net.class_names)),
        ("head", f"{net.head}, after the last layer" if net.head else "none"),
        ("decision", _rule(net)),
        ("units", f"{net.n_units:,} that can cut"),
        ("dtype", net.dtype),
    ]
    yield from columns(row for row in rows if row[1])
    yield ""
    table = [("layer", "inputs", "outputs", "units", "weights", "activation")]
    for index, layer in enumerate(layers):
        a, b, c, d = (f"{layer[key]:,}" for key in table[0][1:5])
        table.append((str(index), a, b, c, d, layer["activation"] + ", sparse" * layer["sparse"]))
    yield from columns(table, right=range(5))


def _rule(net: "Network") -> str:
    if net.n_outputs == 1:
        side = "above" if net.decision == "max" else "below"
        value = "logit" if net.head else "output"
        return f"{net.decision}: class 1 where the {value} is {side} 0, else class 0"
    return f"{net.decision}: the {'largest' if net.decision == 'max' else 'smallest'} output wins"


def _ranges(box: "Box") -> str:
    """The box as --box takes it, to the last digit."""
    ends = [[repr(end).removesuffix(".0") for end in it.tolist()] for it in (box.lower, box.upper)]
    ranges = [low if low == high else f"{low}:{high}" for low, high in zip(*ends, strict=True)]
    if len(set(ranges)) == 1 < len(ranges):
        return f"{ranges[0]} for every input"
    return _listed(ranges, ",")


def _listed(texts: Sequence[str], comma: str = ", ") -> str:
    rest = len(texts) - _MOST_LISTED
    return comma.join(texts[:_MOST_LISTED]) + (f" and {rest:,} more" if rest > 0 else "")
