"""Loading and saving a network: the file's ending picks the format."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from conefold.errors import InputError
from conefold.formats.files import as_path, concerning, file_size, read_contents, whole_file

if TYPE_CHECKING:
    from conefold.network import Decision, Network

_ACCEPTED = "a Network, or the path of an .onnx, .nnet or .npz file, which may be gzipped (.gz)"


def load(
    source: object, *, decision: Decision | None = None, input_shape: Sequence[int] | None = None
) -> Network:
    """The network in an `.onnx`, `.nnet` or `.npz` file, which may be gzipped.

    A `Network` is returned as it is. `decision` is "max" if the largest output wins and "min" for
    a network of costs. By default it is what conefold saved in the file, or else "max".
    `input_shape` is the shape of one sample, without a batch axis.

    Whatever cannot be read faithfully raises `InputError`. No code from the file is ever run.
    """
    from dataclasses import replace

    import numpy as np

    from conefold.network import Network

    if isinstance(source, Network):
        net = source
    elif isinstance(source, str | os.PathLike):
        path = as_path(source)
        # A NaN or an overflow is refused where it would enter a layer, so a warning adds nothing.
        with concerning(f"cannot load {path}"), np.errstate(all="ignore"):
            net = _read(path)
    elif isinstance(fitted := getattr(source, "network_", None), Network):
        net = fitted
    else:
        raise InputError(f"cannot load a value of type {type(source).__name__}; give {_ACCEPTED}")
    if input_shape is not None:
        net = replace(net, input_shape=tuple(input_shape))
    return net if decision is None else replace(net, decision=decision)


def save_network(net: Network, path: str | os.PathLike[str]) -> None:
    """Write `net`, with all that it carries, to an `.onnx` or `.npz` file."""
    target = as_path(path)
    with whole_file(target) as temporary:
        with concerning(f"cannot write {target}"):
            data = _encode(net, target.suffix.lower())
        temporary.write_bytes(data)


def _read(path: Path) -> Network:
    file_size(path)  # a missing file or a folder is better news than a wrong ending
    name = path.name.lower().removesuffix(".gz")
    if name.endswith(".onnx"):
        from conefold.formats.onnx.reader import read_onnx

        return read_onnx(read_contents(path), path)
    if name.endswith(".nnet"):
        from conefold.formats.nnet import read_nnet

        return read_nnet(read_contents(path))
    if name.endswith(".npz"):
        from conefold.formats.npz import read_npz

        return read_npz(read_contents(path))
    raise InputError(f"its ending names no format that conefold reads; give {_ACCEPTED}")


def _encode(net: Network, ending: str) -> bytes:
    if ending == ".onnx":
        from conefold.formats.onnx.writer import encode_onnx

        return encode_onnx(net)
    if ending == ".npz":
        from conefold.formats.npz import encode_npz

        return encode_npz(net)
    raise InputError("a network is saved as .onnx or .npz; end the name with one of these")
