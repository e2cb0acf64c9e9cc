"""Groups of options that many commands take, declared once as dataclasses."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any


def spread_groups(command: Callable[..., None]) -> Callable[..., None]:
    """`command` as typer is to see it: each dataclass parameter is replaced by its fields.

    A field may itself be a group. The command still receives the dataclasses.
    """
    leaves = _leaves(command)

    @functools.wraps(command)
    def run(**values: Any) -> None:
        _call(command, values)

    run.__signature__ = inspect.Signature(leaves)  # type: ignore[attr-defined]
    run.__annotations__ = {leaf.name: leaf.annotation for leaf in leaves}
    return run


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    return list(inspect.signature(function, eval_str=True).parameters.values())


def _is_group(parameter: inspect.Parameter) -> bool:
    kind = parameter.annotation
    return isinstance(kind, type) and dataclasses.is_dataclass(kind)


def _leaves(function: Callable[..., Any]) -> list[inspect.Parameter]:
    leaves = []
    for parameter in _parameters(function):
        if _is_group(parameter):
            leaves += _leaves(parameter.annotation)
        else:
            leaves.append(parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY))
    return leaves


def _call(function: Callable[..., Any], values: dict[str, Any]) -> Any:
    arguments = {
        each.name: _call(each.annotation, values) if _is_group(each) else values[each.name]
        for each in _parameters(function)
    }
    return function(**arguments)
