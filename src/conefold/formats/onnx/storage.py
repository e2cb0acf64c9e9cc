"""The tensors that a model stores, in its own file or in data files beside it."""

import math
import os
from pathlib import Path

import numpy as np

from conefold.errors import InputError
from conefold.formats import limits
from conefold.formats.files import FETCH_AGAIN, concerning, file_size, read_range
from conefold.formats.lowering.values import Constant
from conefold.formats.onnx.messages import TensorProto

FLOAT_TYPES: dict[int, str] = {
    TensorProto.FLOAT16: "float16",
    TensorProto.FLOAT: "float32",
    TensorProto.DOUBLE: "float64",
}
_TYPES: dict[int, str] = {
    **FLOAT_TYPES,
    TensorProto.BOOL: "bool",
    **{getattr(TensorProto, f"INT{bits}"): f"int{bits}" for bits in (8, 16, 32, 64)},
    **{getattr(TensorProto, f"UINT{bits}"): f"uint{bits}" for bits in (8, 16, 32, 64)},
}
_FIELDS = {  # where the entries are if not in raw_data; all narrower types are in int32_data
    "float32": "float_data",
    "float64": "double_data",
    "int64": "int64_data",
    "uint32": "uint64_data",
    "uint64": "uint64_data",
}


def numpy_type(code: int) -> str:
    """NumPy's name for an ONNX element type."""
    if code not in _TYPES:
        raise InputError(f"the type {type_name(code)} is not handled; export the model in float32")
    return _TYPES[code]


def type_name(code: int) -> str:
    known = code in TensorProto.DataType.values()
    return str(TensorProto.DataType.Name(code)).lower() if known else f"number {code}"


class Storage:
    """Reads the tensors of the model at `path`, within the limit on their total size."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._bytes_read = 0

    def read(self, tensor: TensorProto) -> Constant:
        with concerning(f"the tensor {tensor.name!r}"):
            if tensor.data_type == TensorProto.STRING:  # only ever a list of classes
                return np.array([text.decode(errors="replace") for text in tensor.string_data], "O")
            dtype, shape = np.dtype(numpy_type(tensor.data_type)), tuple(tensor.dims)
            if min(shape, default=0) < 0:
                raise InputError(f"it has the shape {shape}; {FETCH_AGAIN}")
            length = math.prod(shape) * dtype.itemsize
            self._bytes_read += length
            limits.check_bytes(self._bytes_read)
            try:
                if tensor.data_location == TensorProto.EXTERNAL:
                    data = self._read_external(tensor, length)
                elif tensor.HasField("raw_data"):
                    data = tensor.raw_data
                else:
                    return _listed_entries(tensor, dtype).reshape(shape)
                return np.frombuffer(data, dtype.newbyteorder("<")).reshape(shape)
            except InputError:
                raise
            except (OverflowError, TypeError, ValueError):
                raise InputError(
                    f"its data does not fit its shape {shape}; {FETCH_AGAIN}"
                ) from None

    def _read_external(self, tensor: TensorProto, length: int) -> bytes:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        path = self._locate(entries.get("location", ""))
        start = int(entries.get("offset", 0))
        with concerning(f"its data file {path.name}"):
            size = file_size(path)
            if start < 0:
                raise ValueError(start)
            data = read_range(path, min(start, size), length)
            if len(data) < length:
                raise InputError(f"it is truncated; {FETCH_AGAIN}")
        if int(entries.get("length", size - start)) != length:
            raise ValueError(length)
        return data

    def _locate(self, location: str) -> Path:
        path = self._path.parent / location
        # Download caches keep a model and its data as links into one other folder.
        folders = (os.path.realpath(self._path.parent), Path(os.path.realpath(self._path)).parent)
        if not any(Path(os.path.realpath(path)).is_relative_to(folder) for folder in folders):
            raise InputError(
                f"its data file {location!r} is outside the model's folder; "
                "save the model again with its data beside it"
            )
        if not os.path.exists(path):
            raise InputError(
                f"its data file {location!r} is missing; copy it into the model's folder"
            )
        return path


def _listed_entries(tensor: TensorProto, dtype: np.dtype[np.generic]) -> Constant:
    entries = list(getattr(tensor, _FIELDS.get(dtype.name, "int32_data")))
    if dtype == np.float16:  # listed by their bits
        return np.array(entries).astype(np.uint16).view(dtype)
    return np.array(entries, dtype)
