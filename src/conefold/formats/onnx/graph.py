"""Interpreting a graph on constants and symbolic tensors."""

from collections.abc import Iterable
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
from onnx import AttributeProto, defs

from conefold.errors import InputError
from conefold.formats import limits
from conefold.formats.files import FETCH_AGAIN, concerning
from conefold.formats.onnx.node import Headed, Node, Value
from conefold.formats.onnx.operators import OPERATORS
from conefold.formats.symbolic import Symbolic

Values = dict[str, Value | Headed]
_LISTS: dict[int, type] = {AttributeProto.FLOATS: float, AttributeProto.INTS: int}
_SINGLES: dict[int, type] = {
    AttributeProto.FLOAT: float,
    AttributeProto.INT: int,
    AttributeProto.STRING: bytes,
    AttributeProto.TENSOR: np.ndarray,
}


def evaluate(nodes: list[Node], given: Values, output: str) -> Value | Headed:
    """The value named `output`, from the `given` input and constants."""
    needed = _in_order(nodes, given, output)
    _check_operators(needed)
    values, computed_bytes = dict(given), 0
    last_reader = {name: node for node in needed for name in node.inputs}
    for node in needed:
        inputs = [values[name] if name else None for name in node.inputs]
        result = values[node.outputs[0]] = _run(node, inputs)
        if isinstance(result, np.ndarray) and result.base is None:
            computed_bytes += result.nbytes
            limits.check_bytes(computed_bytes)
        for name in node.inputs:
            if last_reader[name] is node:
                values.pop(name, None)
    return values[output]


def _in_order(nodes: list[Node], given: Values, output: str) -> list[Node]:
    """The nodes that `output` depends on, each after those that it reads."""
    maker = _makers(nodes, given)
    reads: dict[str, list[str]] = {}
    waiting = [output]
    while waiting:
        name = waiting.pop()
        if name in given or name in reads:
            continue
        if name not in maker:
            raise InputError(f"nothing in the graph gives the value {name!r}; {FETCH_AGAIN}")
        reads[name] = [source for source in maker[name].inputs if source]
        waiting += reads[name]
    try:
        names = [name for name in TopologicalSorter(reads).static_order() if name in reads]
    except CycleError:
        raise InputError(f"the graph has a cycle; {FETCH_AGAIN}") from None
    for name in names:
        if maker[name].operator in OPERATORS and name != maker[name].outputs[0]:
            raise InputError(
                f"{maker[name].label}: only its first output is handled, but {name!r} is used; "
                "export the model in evaluation mode"
            )
    return [maker[name] for name in names]


def _makers(nodes: list[Node], given: Values) -> dict[str, Node]:
    maker: dict[str, Node] = {}
    for node in nodes:
        for name in filter(None, node.outputs):
            if name in maker or name in given:
                raise InputError(f"the graph defines the value {name!r} twice; {FETCH_AGAIN}")
            maker[name] = node
    return maker


def _check_operators(nodes: Iterable[Node]) -> None:
    """Name all the operators that are not handled at once, to save the user a round for each."""
    unknown: dict[str, str] = {}
    for node in nodes:
        if node.operator not in OPERATORS:
            unknown.setdefault(node.operator, node.label)
    if unknown:
        raise InputError(
            f"conefold does not handle {', '.join(unknown.values())}; export a model of dense "
            "layers with Relu, LeakyRelu, PRelu or Abs between them"
        )


def _run(node: Node, inputs: list[Value | Headed | None]) -> Value | Headed:
    for position, value in enumerate(inputs):
        if isinstance(value, Headed) and (position or not OPERATORS[node.operator].after_head):
            raise InputError(
                f"{value.label} is not piecewise linear, so it may only end the network, but it "
                f"feeds {node.label}; use Relu, LeakyRelu, PRelu or Abs in hidden layers, and "
                "export the model without any steps that follow its last activation"
            )
    result = _apply(node, [each.logits if isinstance(each, Headed) else each for each in inputs])
    if inputs and isinstance(inputs[0], Headed) and isinstance(result, Symbolic):
        return replace(inputs[0], logits=result)
    return result


def _apply(node: Node, inputs: list[Value | None]) -> Value | Headed:
    with concerning(node.label):
        _check_signature(node)
        try:
            return OPERATORS[node.operator].run(node, *inputs)
        except InputError:
            raise
        except (IndexError, OverflowError, TypeError, ValueError) as error:
            # NumPy checks shapes and axes for the operators; its message says which do not fit.
            shapes = ", ".join(str(value.shape) for value in inputs if value is not None)
            raise InputError(
                f"it cannot take inputs of shapes {shapes} ({error}); "
                "check the model's shapes and export it again"
            ) from None


def _check_signature(node: Node) -> None:
    """Hold the node to its operator's definition in the model's opset, and to what is handled."""
    try:
        schema = defs.get_schema(node.operator, node.opset)
    except defs.SchemaError:
        raise InputError(f"opset {node.opset} has no such operator; {FETCH_AGAIN}") from None
    for name in node.attributes:
        if name not in OPERATORS[node.operator].attributes or name not in schema.attributes:
            raise InputError(
                f"its attribute {name!r} is not handled in opset {node.opset}; "
                "export the model without it"
            )
    for name, attribute in schema.attributes.items():
        if attribute.required and name not in node.attributes:
            raise InputError(f"its attribute {name!r} is missing; {FETCH_AGAIN}")
        if name in node.attributes and not _has_type(node.get(name), attribute.type):
            raise InputError(f"its attribute {name!r} has the wrong type; {FETCH_AGAIN}")
    required = node.inputs if node.operator == "Concat" else node.inputs[: schema.min_input]
    if not (schema.min_input <= len(node.inputs) <= schema.max_input and all(required)):
        raise InputError(f"it has the wrong number of inputs for opset {node.opset}; {FETCH_AGAIN}")


def _has_type(value: object, declared: Any) -> bool:
    onnx_type = int(declared)
    if onnx_type in _LISTS:
        return isinstance(value, list) and all(isinstance(x, _LISTS[onnx_type]) for x in value)
    return isinstance(value, _SINGLES[onnx_type])
