"""The table of ONNX operators. An operator or attribute that is not in it is refused."""

from collections.abc import Callable
from typing import NamedTuple

from conefold.formats.onnx import activations, arithmetic, products, shapes
from conefold.formats.onnx.node import Headed, Value


class Operator(NamedTuple):
    """`run(node, *inputs)` gives the first output; an input that is left out is None."""

    run: Callable[..., Value | Headed]
    attributes: tuple[str, ...] = ()  # those that `run` heeds, or that cannot change its result
    after_head: bool = False  # it keeps each entry once, so it may follow the head


_BROADCAST = ("axis", "broadcast")
_LITERALS = ("value", "value_float", "value_floats", "value_int", "value_ints")

OPERATORS = {
    # Affine maps
    "Add": Operator(arithmetic.add, _BROADCAST),
    "BatchNormalization": Operator(
        arithmetic.batch_norm, ("epsilon", "is_test", "momentum", "spatial", "training_mode")
    ),
    "Conv": Operator(
        products.conv, ("auto_pad", "dilations", "group", "kernel_shape", "pads", "strides")
    ),
    "Div": Operator(arithmetic.divide, _BROADCAST),
    "Gemm": Operator(products.gemm, ("alpha", "beta", "broadcast", "transA", "transB")),
    "MatMul": Operator(products.matmul),
    "Mul": Operator(arithmetic.multiply, _BROADCAST),
    "Neg": Operator(arithmetic.negate),
    "Sub": Operator(arithmetic.subtract, _BROADCAST),
    # Bends
    "Abs": Operator(activations.absolute),
    "LeakyRelu": Operator(activations.leaky_relu, ("alpha",)),
    "PRelu": Operator(activations.prelu),
    "Relu": Operator(activations.relu),
    # Heads
    "LogSoftmax": Operator(activations.softmax, ("axis",)),
    "Sigmoid": Operator(activations.head),
    "Softmax": Operator(activations.softmax, ("axis",)),
    "Tanh": Operator(activations.head),
    # Re-indexing. The attributes of Cast other than `to` concern only 8-bit floats.
    "Cast": Operator(shapes.cast, ("round_mode", "saturate", "to"), after_head=True),
    "Dropout": Operator(shapes.dropout, ("is_test", "ratio", "seed"), after_head=True),
    "Expand": Operator(shapes.expand),
    "Flatten": Operator(shapes.flatten, ("axis",), after_head=True),
    "Gather": Operator(shapes.gather, ("axis",)),
    "Identity": Operator(shapes.identity, after_head=True),
    "Reshape": Operator(shapes.reshape, ("allowzero",), after_head=True),
    "Slice": Operator(shapes.slice_, ("axes", "ends", "starts")),
    "Squeeze": Operator(shapes.squeeze, ("axes",), after_head=True),
    "Transpose": Operator(shapes.transpose, ("perm",), after_head=True),
    "Unsqueeze": Operator(shapes.unsqueeze, ("axes",), after_head=True),
    # Constants and shapes
    "Concat": Operator(shapes.concat, ("axis",)),
    "Constant": Operator(shapes.literal, _LITERALS),
    "ConstantOfShape": Operator(shapes.constant_of_shape, ("value",)),
    "ReduceProd": Operator(shapes.reduce_prod, ("axes", "keepdims", "noop_with_empty_axes")),
    "Shape": Operator(shapes.shape_of, ("end", "start"), after_head=True),
    "Size": Operator(shapes.size_of, after_head=True),
    "Sqrt": Operator(arithmetic.square_root),
}
