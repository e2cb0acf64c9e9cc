"""From a path to a specification, one command at a time."""

import os
import warnings

from conefold.errors import InputError
from conefold.formats.files import FETCH_AGAIN, as_path, concerning, read_contents
from conefold.formats.text import decode_lines
from conefold.formats.vnnlib import limits
from conefold.formats.vnnlib.assertions import read_assertion
from conefold.formats.vnnlib.cases import expand
from conefold.formats.vnnlib.declarations import Declarations
from conefold.formats.vnnlib.formulas import Formula, check_count, join
from conefold.formats.vnnlib.specification import Specification
from conefold.formats.vnnlib.tokens import Tokens
from conefold.wording import quoted


def read_specification(path: str | os.PathLike[str]) -> Specification:
    """The specification in a VNN-LIB file, which may be gzipped."""
    file = as_path(path)
    with concerning(str(file)):
        specification = parse(_text(read_contents(file)))
    rows = [len(unsafe.b) for case in specification.cases for unsafe in case.unsafe]
    if not any(rows):  # legal, but the verdict then says nothing about the network
        reason = (
            "it sets no condition on the outputs, so every input in it is unsafe"
            if rows
            else "its conditions contradict each other, so no network can violate it"
        )
        warnings.warn(f"{file}: {reason}; check that it is whole and as meant", stacklevel=2)
    return specification


def parse(text: str) -> Specification:
    """The specification that `text` states."""
    tokens, declarations = Tokens(text), Declarations()
    try:
        assertions = _read_commands(tokens, declarations)
    except InputError as error:
        raise InputError(f"line {tokens.line}: {error}") from None
    if not assertions:
        raise InputError(f"it asserts nothing, so it may be truncated; {FETCH_AGAIN}")
    inputs, outputs = declarations.tensors()
    cases = expand(join(assertions, is_all=True), inputs.size, outputs.size)
    return Specification(declarations.version or 1, inputs, outputs, cases)


def _text(data: bytes) -> str:
    if len(data) > limits.MAX_BYTES:
        raise InputError(
            f"it unpacks to more than the limit of {limits.MAX_BYTES / 2**20:g} MiB; "
            "split it over several files"
        )
    text = "\n".join(decode_lines(data))
    if any(sign < "\t" for sign in text[:8]):
        raise InputError("it is not text; give a .vnnlib file, after the model")
    return text


def _read_commands(tokens: Tokens, declarations: Declarations) -> list[Formula]:
    declaring = {
        "vnnlib-version": declarations.read_version,
        "declare-const": declarations.read_constant,
        "declare-network": declarations.read_network,
    }
    assertions, count = [], 1
    while (command := tokens.start_command()) is not None:
        if command == "assert":
            assertions.append(read_assertion(tokens, declarations))
            check_count(count := count * assertions[-1].count)
        elif command in declaring:
            declaring[command](tokens)
        else:
            raise InputError(
                f"the command {quoted(command)} is not supported; "
                f"use only {', '.join(declaring)} and assert"
            )
    return assertions
