"""The variables that a file declares. Input i is the integer i, and output j is ~j."""

import re
from typing import Literal

from conefold.errors import InputError
from conefold.formats.limits import MAX_UNITS
from conefold.formats.vnnlib.specification import Tensor
from conefold.formats.vnnlib.tokens import Tokens
from conefold.wording import quoted

_FLAT = re.compile(r"([XY])_(0|[1-9][0-9]{0,8})")
_INDEXED = re.compile(r"([A-Za-z][\w-]*)\s*(?:\[\s*((?:\d{1,9}(?:[\s,]+\d{1,9})*)?)\s*\])?", re.A)
_REAL_TYPES = ("Real", "real", "float16", "float32", "float64")
_CONSTANT_FORM = "(declare-const X_0 Real)"
_NETWORK_FORM = "(declare-network f (declare-input X Real [2]) (declare-output Y Real [1]))"


class Declarations:
    """What has been declared so far. Each `read_` method takes the rest of one command."""

    def __init__(self) -> None:
        self.version: Literal[1, 2] | None = None
        self._variables: dict[str, int] = {}
        self._network: tuple[Tensor, Tensor] | None = None

    def read_version(self, tokens: Tokens) -> None:
        if not re.fullmatch(r"<2\.\d+(\.\d+)?>", version := tokens.take()):
            raise InputError(
                f"the version {quoted(version)} is not read; "
                "write (vnnlib-version <2.0>), or no such line for version 1"
            )
        self._settle(2)
        tokens.expect(")", "(vnnlib-version <2.0>)")

    def read_constant(self, tokens: Tokens) -> None:
        self._settle(1)
        name = tokens.take()
        if not (match := _FLAT.fullmatch(name)):
            raise InputError(
                f"{quoted(name)} is no input or output; call them X_0, X_1, ... and Y_0, Y_1, ..."
            )
        if name in self._variables:
            raise InputError(f"{name} is declared twice; remove one declaration")
        tokens.expect("Real", _CONSTANT_FORM)
        tokens.expect(")", _CONSTANT_FORM)
        self._variables[name] = int(match[2]) if match[1] == "X" else ~int(match[2])

    def read_network(self, tokens: Tokens) -> None:
        self._settle(2)
        if self._network:
            raise InputError(
                "a second network is declared, and conefold verifies one; "
                "join them into one model, and declare that"
            )
        if not _INDEXED.fullmatch(tokens.take()):
            raise InputError(f"the network has no name; write {_NETWORK_FORM}")
        found: dict[str, Tensor] = {}
        while (token := tokens.take()) == "(":
            keyword = tokens.take()
            if keyword not in ("declare-input", "declare-output") or keyword in found:
                raise InputError(
                    f"{'a second ' * (keyword in found)}{quoted(keyword)} is not supported; "
                    f"declare one input and one output: {_NETWORK_FORM}"
                )
            found[keyword] = _read_tensor(tokens)
        if token != ")" or len({tensor.name for tensor in found.values()}) != 2:
            raise InputError(
                f"a network needs an input and an output with different names: {_NETWORK_FORM}"
            )
        self._network = found["declare-input"], found["declare-output"]

    def variable(self, token: str) -> int:
        """The integer for a token such as X_3 or Y[0,1]."""
        if token in self._variables:
            return self._variables[token]
        name, indices = _split(token)
        for is_output, tensor in enumerate(self._network or ()):
            if name == tensor.name:
                flat = _flatten(token, indices, tensor)
                return ~flat if is_output else flat
        if not name:
            raise InputError(
                f"{quoted(token)} is neither a number nor a variable; write numbers like -1.5e-3"
            )
        if self._network:
            inputs, outputs = (tensor.name for tensor in self._network)
            raise InputError(
                f"{quoted(token)} is not declared; use {inputs}[...] or {outputs}[...]"
            )
        raise InputError(f"{quoted(token)} is not declared; correct it, or declare it first")

    def tensors(self) -> tuple[Tensor, Tensor]:
        """The input and the output, once the whole file is read."""
        if self._network:
            return self._network
        if self.version == 2:
            raise InputError(f"it declares no network; add {_NETWORK_FORM}")
        return self._flat_tensor("X"), self._flat_tensor("Y")

    def _flat_tensor(self, letter: str) -> Tensor:
        count = sum(name.startswith(letter) for name in self._variables)
        for name in (f"{letter}_{index}" for index in range(max(1, count))):
            if name not in self._variables:
                raise InputError(
                    f"{name} is not declared; add (declare-const {name} Real), so that all the "
                    "inputs and outputs are numbered from 0 without gaps"
                )
        return Tensor(letter, "Real", (count,))

    def _settle(self, version: Literal[1, 2]) -> None:
        if self.version not in (None, version):
            raise InputError(
                "the versions are mixed; use declare-const alone (version 1), "
                "or vnnlib-version and declare-network (version 2)"
            )
        self.version = version


def _split(token: str) -> tuple[str, tuple[int, ...]]:
    """The name and the indices in a token. The name is empty if the token has another form."""
    match = _INDEXED.fullmatch(token)
    if not match:
        return "", ()
    return match[1], tuple(map(int, (match[2] or "").replace(",", " ").split()))


def _read_tensor(tokens: Tokens) -> Tensor:
    name, typed = tokens.take(), tokens.take()
    element_type, shape = _split(typed)
    if _split(name)[0] != name or not element_type or not typed.endswith("]") or 0 in shape:
        raise InputError(f"a tensor needs a name, a type and a shape; write {_NETWORK_FORM}")
    if element_type not in _REAL_TYPES:
        raise InputError(
            f"the type {quoted(element_type)} is not supported; use one of {', '.join(_REAL_TYPES)}"
        )
    tensor = Tensor(name, element_type, shape)
    if len(shape) > 32 or tensor.size > MAX_UNITS:
        raise InputError(
            f"{quoted(name)} has more than the limit of {MAX_UNITS:,} values or 32 axes; "
            "use a smaller model"
        )
    token = tokens.take()
    if token.startswith('"'):  # the node's name, which adds nothing where there is only one
        token = tokens.take()
    if token != ")":
        raise InputError(f"found {quoted(token)} where ) should be; write {_NETWORK_FORM}")
    return tensor


def _flatten(token: str, indices: tuple[int, ...], tensor: Tensor) -> int:
    """The row-major position of `indices`."""
    if not tensor.shape and indices == (0,):
        return 0
    if len(indices) != len(tensor.shape) or any(map(int.__ge__, indices, tensor.shape)):
        raise InputError(
            f"{quoted(token)} does not fit the declared shape {list(tensor.shape)}; "
            "give one index for each axis, counting from 0"
        )
    flat = 0
    for index, size in zip(indices, tensor.shape, strict=True):
        flat = flat * size + index
    return flat
