"""How a command's words are taken, and how its help is laid out."""

import dataclasses
import re
from collections import Counter
from itertools import pairwise
from typing import Any

from typer.core import TyperCommand

from conefold.cli.data import DataOptions, TableLayout
from conefold.cli.domains import DomainOptions
from conefold.cli.jobs import JobOptions
from conefold.cli.options import ModelOptions, SearchOptions

_OWN = "Options"
_NUMBERS = re.compile(r"(?!--)([-−+\d.:,e]|inf)+")


def _names(*groups: Any) -> set[str]:
    return {field.name for group in groups for field in dataclasses.fields(group)}


_SECTIONS = {
    "The domain": _names(DomainOptions),
    "The table": _names(DataOptions, TableLayout),
    "The model": _names(ModelOptions),
    "The search": _names(SearchOptions) | {"cell", "exact"},
    "Large jobs": _names(JobOptions) | {"checkpoint"},
}


class Command(TyperCommand):
    """A command that lists its own options first, and drops none of the values that it is given."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        for word, following in pairwise(args):
            if word.endswith(",") and _NUMBERS.fullmatch(following):
                ctx.fail(f"a space follows {word!r}; leave it out, or put the whole list in quotes")
        given: list[Any] = self.make_parser(ctx).parse_args(list(args))[2]
        for option, count in Counter(given).items():
            if count > 1 and not (option.multiple or option.is_flag):
                ctx.fail(
                    f"{option.opts[0]} is given {count} times; give it once, with any list "
                    "separated by commas"
                )
        return super().parse_args(ctx, args)

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = [it for it in self.params if it.param_type_name == "argument"]
        return [f"{it.metavar}" if it.required else f"[{it.metavar}]" for it in arguments] + [
            "[OPTIONS]"
        ]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        records: dict[str, list[Any]] = {title: [] for title in ("Arguments", _OWN, *_SECTIONS)}
        parameters: list[Any] = self.get_params(ctx)
        for it in parameters:
            if it.param_type_name == "argument":
                records["Arguments"].append((it.metavar, it.help or ""))  # lost by an old typer
            else:
                titles = (title for title, names in _SECTIONS.items() if it.name in names)
                records[_OWN if it.required else next(titles, _OWN)].append(it.get_help_record(ctx))
        for title, listed in records.items():
            if listed:
                with formatter.section(title):
                    formatter.write_dl(listed)
