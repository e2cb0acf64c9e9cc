"""State dicts of plain MLPs. They hold weights but no architecture, so that is assumed."""

import re
import warnings
from collections.abc import Mapping
from itertools import chain, pairwise, permutations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from conefold.errors import InputError
from conefold.formats import limits
from conefold.network import Network

_WRAPPERS = ("state_dict", "model_state_dict", "model_state", "model", "net")
_MOST_STEMS = 7  # whose orders are all tried
_MEND = "build the module, load the state dict into it, and pass the module to conefold.load"


def from_state_dict(given: Mapping[Any, Any], *, is_ordered: bool) -> Network:
    """ReLU between the linear layers, with a warning that says so.

    `is_ordered` says that the entries are in the order in which the module defined them.
    """
    arrays = _arrays(given)
    weights = {name.removesuffix("weight"): a for name, a in arrays.items() if _is_weight(name, a)}
    known = {prefix + kind for prefix in weights for kind in ("weight", "bias")}
    others = [name for name in arrays if name not in known or arrays[name].dtype.kind != "f"]
    if others or not weights:
        raise InputError(
            f"it holds {', '.join(others[:6]) or 'no tensors'}, but only the weights and biases "
            f"of linear layers can be read without their architecture; {_MEND}"
        )
    order = _order(weights, is_ordered)
    dtype = np.result_type(*{array.dtype for array in arrays.values()}).name
    net = Network.from_arrays(
        [weights[prefix] for prefix in order],
        [arrays.get(f"{prefix}bias", 0.0) for prefix in order],
        dtype=dtype if dtype in ("float16", "float32") else "float64",
    )
    warnings.warn(
        "a state dict holds no architecture, so conefold assumes the linear layers "
        f"{', '.join(prefix.rstrip('.') or 'weight' for prefix in order)} in this order, with ReLU "
        f"between them and nothing after the last; if the model differs, {_MEND}",
        stacklevel=2,
    )
    return net


def _arrays(given: Mapping[Any, Any]) -> dict[str, NDArray[Any]]:
    """The tensors of a state dict, or of the one in a training checkpoint."""
    inner = [given[key] for key in _WRAPPERS if isinstance(given.get(key), Mapping)]
    entries = inner[0] if len(inner) == 1 else given
    for name, value in entries.items():
        if not hasattr(value, "shape"):
            raise InputError(
                f"its entry {name!r} is no tensor; save model.state_dict() alone, or under the "
                'key "state_dict"'
            )
    limits.check_weights(sum(int(np.prod(value.shape, dtype=object)) for value in entries.values()))
    return {str(name): _as_array(name, value) for name, value in entries.items()}


def _as_array(name: object, value: Any) -> NDArray[Any]:
    try:
        if hasattr(value, "detach"):  # NumPy has no bfloat16, but float32 holds it exactly
            value = (value.float() if "bfloat16" in str(value.dtype) else value).numpy(force=True)
        return np.asarray(value)
    except (RuntimeError, TypeError):
        raise InputError(f"its entry {name!r} is no dense tensor of floats; {_MEND}") from None


def _is_weight(name: str, array: NDArray[Any]) -> bool:
    return name.rpartition(".")[2] == "weight" and array.ndim == 2


def _order(weights: dict[str, NDArray[Any]], is_ordered: bool) -> list[str]:
    """Names that differ only in numbers go by number; shapes or else the file decide the rest."""

    def fits(order: list[str]) -> bool:
        return all(len(weights[a]) == weights[b].shape[1] for a, b in pairwise(order))

    stems: dict[str, list[str]] = {}
    for name in sorted(weights, key=lambda name: [int(n[:18]) for n in re.findall(r"\d+", name)]):
        stems.setdefault(re.sub(r"\d+", "0", name), []).append(name)
    arrangements = permutations(stems.values()) if len(stems) <= _MOST_STEMS else ()
    fitting = [order for each in arrangements if fits(order := list(chain(*each)))]
    if is_ordered and len(stems) > 1 and fits(list(weights)):
        return list(weights)
    if len(fitting) == 1:
        return fitting[0]
    shapes = ", ".join(f"{name}weight {weights[name].shape}" for name in list(weights)[:8])
    problem = "fit together in several orders" if fitting else "do not form one chain"
    raise InputError(f"its layers {shapes} {problem}; {_MEND}")
