"""The table of ONNX operators. An operator or attribute that is not in it is refused."""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from conefold.errors import InputError
from conefold.formats.files import FETCH_AGAIN
from conefold.formats.lowering.endings import Headed
from conefold.formats.lowering.values import Value
from conefold.formats.onnx import (
    activations,
    arithmetic,
    constants,
    images,
    indexing,
    products,
    resizing,
    shapes,
)
from conefold.formats.onnx.node import Node


class Operator(NamedTuple):
    """`run(node, *inputs)` gives the first output, or a list; an input that is left out is None."""

    run: Callable[..., Value | Headed | list[Value]]
    attributes: str = ""  # those that `run` heeds, or that cannot change its result
    after_head: bool = False  # it keeps each entry once, so it may follow the head


_WINDOW = "auto_pad dilations kernel_shape pads strides"
_REDUCTIONS = ("L1", "L2", "Max", "Mean", "Min", "Prod", "Sum")

OPERATORS = {
    # Affine maps
    "Add": Operator(arithmetic.add, "axis broadcast"),
    "AveragePool": Operator(images.pool, f"{_WINDOW} ceil_mode count_include_pad"),
    "BatchNormalization": Operator(
        arithmetic.batch_norm, "epsilon is_test momentum spatial training_mode"
    ),
    "Conv": Operator(images.conv, f"{_WINDOW} group"),
    "ConvTranspose": Operator(
        images.conv_transpose, f"{_WINDOW} group output_padding output_shape"
    ),
    "Div": Operator(arithmetic.divide, "axis broadcast"),
    "Einsum": Operator(products.einsum, "equation"),
    "Gemm": Operator(products.gemm, "alpha beta broadcast transA transB"),
    "GlobalAveragePool": Operator(images.global_pool),
    "MatMul": Operator(products.matmul),
    "Mean": Operator(arithmetic.mean),
    "Mul": Operator(arithmetic.multiply, "axis broadcast"),
    "Neg": Operator(arithmetic.negate),
    "Resize": Operator(  # the last three concern only modes that are refused
        resizing.resize,
        "antialias axes coordinate_transformation_mode keep_aspect_ratio_policy mode nearest_mode "
        "cubic_coeff_a exclude_outside extrapolation_value",
    ),
    "Sub": Operator(arithmetic.subtract, "axis broadcast"),
    "Sum": Operator(arithmetic.sum_),
    "Upsample": Operator(resizing.resize, "mode scales"),
    "ai.onnx.ml.Imputer": Operator(arithmetic.imputer, "imputed_value_floats replaced_value_float"),
    "ai.onnx.ml.Scaler": Operator(arithmetic.scaler, "offset scale"),
    # Bends
    "Abs": Operator(activations.absolute),
    "Clip": Operator(activations.clip, "max min"),
    "GlobalMaxPool": Operator(images.global_pool),
    "HardSigmoid": Operator(activations.hard_sigmoid, "alpha beta"),
    "LeakyRelu": Operator(activations.leaky_relu, "alpha"),
    "Max": Operator(activations.extreme),
    "MaxPool": Operator(images.pool, f"{_WINDOW} ceil_mode storage_order"),
    "Min": Operator(activations.extreme),
    "PRelu": Operator(activations.prelu),
    "Relu": Operator(activations.relu),
    **{
        f"Reduce{name}": Operator(arithmetic.reduction, "axes keepdims noop_with_empty_axes")
        for name in _REDUCTIONS
    },
    # Heads
    "LogSoftmax": Operator(activations.softmax, "axis"),
    "Sigmoid": Operator(activations.head),
    "Softmax": Operator(activations.softmax, "axis"),
    "Tanh": Operator(activations.head),
    # Re-indexing. The attributes of the casts other than `to` concern only 8-bit floats.
    "Cast": Operator(shapes.cast, "round_mode saturate to", after_head=True),
    "CastLike": Operator(shapes.cast_like, "round_mode saturate", after_head=True),
    "Concat": Operator(indexing.concat, "axis"),
    "DepthToSpace": Operator(shapes.depth_to_space, "blocksize mode", after_head=True),
    "Dropout": Operator(shapes.dropout, "is_test ratio seed", after_head=True),
    "Expand": Operator(indexing.expand),
    "Flatten": Operator(shapes.flatten, "axis", after_head=True),
    "Gather": Operator(indexing.gather, "axis"),
    "GatherElements": Operator(indexing.gather_elements, "axis"),
    "GatherND": Operator(indexing.gather_nd, "batch_dims"),
    "Identity": Operator(shapes.identity, after_head=True),
    "Pad": Operator(indexing.pad, "mode pads value"),
    "Reshape": Operator(shapes.reshape, "allowzero", after_head=True),
    "ScatterND": Operator(indexing.scatter_nd, "reduction"),
    "Slice": Operator(indexing.slice_, "axes ends starts"),
    "SpaceToDepth": Operator(shapes.space_to_depth, "blocksize mode", after_head=True),
    "Split": Operator(indexing.split, "axis num_outputs split"),
    "Squeeze": Operator(shapes.squeeze, "axes", after_head=True),
    "Tile": Operator(indexing.tile),
    "Transpose": Operator(shapes.transpose, "perm", after_head=True),
    "Unsqueeze": Operator(shapes.unsqueeze, "axes", after_head=True),
    "Where": Operator(indexing.where),
    "ai.onnx.ml.ArrayFeatureExtractor": Operator(indexing.extract_features),
    # Constants and shapes
    "Constant": Operator(constants.literal, "value value_float value_floats value_int value_ints"),
    "ConstantOfShape": Operator(constants.constant_of_shape, "value"),
    "Mod": Operator(constants.modulo, "fmod"),
    "Range": Operator(constants.range_, "stash_type"),
    "Shape": Operator(constants.shape_of, "end start", after_head=True),
    "Size": Operator(constants.size_of, after_head=True),
    **dict.fromkeys(constants.UNARY, Operator(constants.unary)),
    **dict.fromkeys(constants.BINARY, Operator(constants.binary)),
}

_NAMES_BY_TYPE = {  # any other attribute is one integer
    float: "alpha beta cubic_coeff_a epsilon extrapolation_value max min momentum ratio "
    "replaced_value_float value_float",
    str: "auto_pad coordinate_transformation_mode equation keep_aspect_ratio_policy mode "
    "nearest_mode reduction round_mode",
    (list, int): "axes dilations ends kernel_shape output_padding output_shape pads perm split "
    "starts strides value_ints",
    (list, float): "imputed_value_floats offset scale scales value_floats",
    float | np.ndarray: "value",
}
_TYPES = {name: kind for kind, names in _NAMES_BY_TYPE.items() for name in names.split()}


def check_signature(node: Node) -> None:
    """Refuse attributes and inputs that the node's operator does not take."""
    operator = OPERATORS[node.operator]
    for name, value in node.attributes.items():
        if name not in operator.attributes.split():
            raise InputError(f"its attribute {name!r} is not handled; export the model without it")
        if not _has_type(value, _TYPES.get(name, int)):
            raise InputError(f"its attribute {name!r} has the wrong type; {FETCH_AGAIN}")
    least, most = _input_counts(operator.run)
    required = node.inputs if most is None else node.inputs[:least]
    has_too_many = most is not None and len(node.inputs) > most
    if len(node.inputs) < least or not all(required) or has_too_many:
        raise InputError(f"it has the wrong number of inputs ({len(node.inputs)}); {FETCH_AGAIN}")


@cache
def _input_counts(run: Callable[..., object]) -> tuple[int, int | None]:
    """The least and the most inputs that an operator takes; None for any number."""
    spec = inspect.getfullargspec(run)
    most = len(spec.args) - 1
    return most - len(spec.defaults or ()), None if spec.varargs else most


def _has_type(value: object, kind: Any) -> bool:
    if isinstance(kind, tuple):
        return isinstance(value, list) and all(isinstance(entry, kind[1]) for entry in value)
    return isinstance(value, kind)
