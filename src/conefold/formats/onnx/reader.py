"""From the bytes of an ONNX file to a Network."""

from pathlib import Path
from typing import Any

from conefold.errors import InputError
from conefold.formats.description import KEY, Description, read_description
from conefold.formats.files import concerning
from conefold.formats.lowering.endings import finish
from conefold.formats.lowering.symbolic import Shape, Symbolic
from conefold.formats.onnx.graph import evaluate
from conefold.formats.onnx.idioms import with_prelus
from conefold.formats.onnx.labels import find_tails, options_from
from conefold.formats.onnx.messages import GraphProto, ModelProto, ValueInfoProto
from conefold.formats.onnx.parsing import opset_of, parse_model, read_graph
from conefold.formats.onnx.restoring import restore
from conefold.formats.onnx.storage import FLOAT_TYPES, Storage, type_name
from conefold.formats.onnx.writer import PRODUCER
from conefold.network import Network


def read_onnx(data: bytes, path: Path, input_shape: Shape | None) -> Network:
    """The network in `data`, which was read from `path`. External data is looked for beside it."""
    model = parse_model(data)
    opset, description, source = opset_of(model), _description(model), _only_input(model.graph)
    graph = read_graph(model.graph, opset, Storage(path))
    with concerning(f"the input {source.name!r}"):
        dtype = _input_type(source)
        batch, sample = _input_shape(source, input_shape)
        x = Symbolic.input(batch + sample)
    if description and (saved := restore(graph, description)) and saved.input_shape == sample:
        return saved

    tails = find_tails(graph)
    (scores,) = evaluate(with_prelus(graph._replace(outputs=[tails[0].scores])), {source.name: x})
    # The graph is what runtimes run, so it overrules the description if someone has edited it.
    options: dict[str, Any] = {**description.options} if description else {}
    options |= {"input_shape": sample, "dtype": dtype, "clip": None, **options_from(tails, scores)}
    options.pop("head", None)
    return finish(scores, has_batch=bool(batch), **options)


def _description(model: ModelProto) -> Description | None:
    for entry in model.metadata_props:
        if entry.key == KEY:
            return read_description(entry.value)
    if model.producer_name == PRODUCER:  # going on would silently lose the decision rule
        raise InputError(
            f"conefold wrote it, but its metadata {KEY!r} is gone, so it is truncated or was "
            "edited; save it again"
        )
    return None


def _only_input(graph: GraphProto) -> ValueInfoProto:
    stored = {tensor.name for tensor in graph.initializer}  # old files list them as inputs too
    inputs: list[ValueInfoProto] = [each for each in graph.input if each.name not in stored]
    if len(inputs) != 1:
        raise InputError(
            f"it has {len(inputs)} inputs {[each.name for each in inputs][:8]}; "
            "export a model with one input, and with its weights"
        )
    return inputs[0]


def _input_type(source: ValueInfoProto) -> str:
    code = source.type.tensor_type.elem_type
    if code not in FLOAT_TYPES:
        raise InputError(
            f"it has type {type_name(code)}; export the model with a float16, float32 or "
            "float64 tensor as its input"
        )
    return FLOAT_TYPES[code]


def _input_shape(source: ValueInfoProto, given: Shape | None) -> tuple[Shape, Shape]:
    """The shape of a batch of one, which is (1,) or (), and the shape of a sample."""
    mend = "pass the shape of one sample as input_shape (--input-shape)"
    if not source.type.tensor_type.HasField("shape"):
        if given is None:
            raise InputError(f"it has no shape; {mend}")
        return (1,), given
    sizes = tuple(axis.dim_value for axis in source.type.tensor_type.shape.dim)  # 0 if symbolic
    batch, sample = ((1,), sizes[1:]) if sizes and sizes[0] <= 1 else ((), sizes)
    if min(sample, default=1) > 0:
        return batch, sample
    known = f"({', '.join(str(size) if size > 0 else '?' for size in sample)})"
    if given is None:
        raise InputError(f"a sample has the shape {known}, with axes of no fixed size; {mend}")
    given = given[1:] if len(given) == len(sizes) and given[:1] == batch else given
    if len(given) != len(sample) or any(0 < a != b for a, b in zip(sample, given, strict=True)):
        raise InputError(f"a sample has the shape {known}, which input_shape {given} does not fit")
    return batch, given
