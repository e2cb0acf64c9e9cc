"""The table that fit and predict take as an argument."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

if TYPE_CHECKING:
    from conefold.formats.tables import Table


@dataclass(frozen=True)
class TableFile:
    """A file with one point a row, and how to read it."""

    data: Annotated[
        Path,
        Argument(metavar="DATA", help="A table: CSV, TSV, xlsx, Parquet or .npy.", readable=False),
    ]
    header: Annotated[
        bool | None,
        Option("--header/--no-header", help="Whether row one names the columns. Default: detect."),
    ] = None
    sheet: Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")] = None

    def read(self) -> "Table":
        from conefold.formats.tables import read_table

        return read_table(self.data, header=self.header, sheet=self.sheet)
