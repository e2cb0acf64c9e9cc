"""The option --out: the file's ending picks what is written."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from conefold.errors import InputError

if TYPE_CHECKING:
    from conefold.network import Network
    from conefold.sets import Domain

Writer = Callable[..., None]
"""Takes a result, a path and the options of `cf.plot`, and writes the file whole or not at all."""


def write_picture(result: Any, path: Path, **options: Any) -> None:
    from conefold.views.figures import save_picture

    save_picture(result, path, **options)


PICTURES: Mapping[str, Writer] = {".png": write_picture, ".svg": write_picture}

STREAMS: Mapping[str, Writer] = {".parquet": lambda result, path, **_: result.save(path)}

PictureOrParquetFile = Annotated[
    Path | None,
    Option(
        "--out",
        metavar="FILE",
        help="Draw a picture, as .png or .svg; or stream the result to a .parquet file.",
        readable=False,
    ),
]
PictureFile = Annotated[
    Path | None,
    Option("--out", metavar="FILE", help="Draw a picture, as .png or .svg.", readable=False),
]


def choose_writer(path: Path, writers: Mapping[str, Writer] = PICTURES) -> Writer:
    """The writer for the path's ending. Call it before a search, so that none is wasted."""
    writer = writers.get(path.suffix.lower())
    if writer is None:
        endings = " or ".join(writers)
        raise InputError(f"cannot write {path}: end the name with {endings}")
    check_writable(path)
    return writer


def check_drawable(net: "Network", domain: "Domain | None") -> None:
    """Refuse a domain that no picture can show."""
    from conefold.queries.problem import pose
    from conefold.views.window import check_dimension

    check_dimension(pose(net, domain).flat.dimension)


def check_writable(path: Path) -> None:
    """Refuse a path that could not be written, and leave no trace."""
    from conefold.formats import whole_file

    try:
        with whole_file(path):
            raise _Rehearsal
    except _Rehearsal:
        pass


class _Rehearsal(Exception):
    """Stops a write just short of its end."""
