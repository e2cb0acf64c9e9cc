"""Numbers on their way into the page: arrays as base64 within JSON. `arrays.js` undoes it."""

from __future__ import annotations

import base64
import json
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import NDArray

from conefold.arrays import Floats
from conefold.network import Layer, Network
from conefold.sets import Box
from conefold.views.report import limits
from conefold.wording import plain


def as_script(value: Any) -> Element:
    """An element that holds `value` as JSON. No text in it can end the element."""
    script = Element("script", type="application/json")
    text = json.dumps(_jsonable(value), allow_nan=False, separators=(",", ":"))
    script.text = text.replace("<", r"\u003c")
    return script


def as_shares(places: Floats, box: Box, kind: type[np.unsignedinteger] = np.uint32) -> NDArray[Any]:
    """Places in a box as whole numbers, from 0 at its lower corner to the most at its upper."""
    shares = np.clip((places - box.lower) / (box.upper - box.lower), 0, 1)
    return np.rint(shares * np.iinfo(kind).max).astype(kind)


def n_weights(network: Network) -> int:
    return sum(layer.weight.size for layer in network.layers)


def packed_layers(network: Network) -> list[dict[str, Any]] | None:
    """The layers, to the last digit; None if they would swell the page."""
    if n_weights(network) > limits.WEIGHTS:
        return None
    return [_packed(layer) for layer in network.layers]


def _packed(layer: Layer) -> dict[str, Any]:
    weight = layer.weight
    found = {"inputs": layer.n_inputs, "bias": _narrow(layer.bias), "slope": _narrow(layer.slope)}
    if isinstance(weight, np.ndarray):
        return found | {"weights": _narrow(weight)}
    columns = weight.indices.astype(np.min_scalar_type(layer.n_inputs))
    starts = weight.indptr.astype(np.uint32)
    return found | {"weights": _narrow(weight.data), "columns": columns, "starts": starts}


def _narrow(values: Floats) -> NDArray[Any]:
    """As float32 if that loses nothing."""
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32)
    return narrow if np.array_equal(narrow, values) else values


def _jsonable(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        data = value.astype(value.dtype.newbyteorder("<")).tobytes()
        return {"dtype": value.dtype.name, "base64": base64.b64encode(data).decode()}
    if isinstance(value, dict):
        return {key: _jsonable(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_jsonable(entry) for entry in value]
    return plain(value) if isinstance(value, str) else value
