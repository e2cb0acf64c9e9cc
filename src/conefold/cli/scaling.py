"""The options for large jobs: estimating one, streaming it to a file, and using a cluster."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from conefold.cli.printing import counted, note, show
from conefold.cli.saving import STREAMS
from conefold.errors import Incomplete, InputError

_THINGS = {"regions": "region", "boundary": "piece", "preimage": "part"}
_OF_A_RUN = {"workers", "timeout", "progress", "client"}


@dataclass(frozen=True)
class ScaleOptions:
    """How a job that may be large is sized, kept and shared out."""

    estimate: Annotated[
        bool, Option("--estimate", help="Only estimate the size, for 1 s or for --timeout.")
    ] = False
    columns: Annotated[
        str | None,
        Option(
            metavar="NAMES",
            help="For a .parquet file: any of vertices,volume,map,polyhedron; or none.",
        ),
    ] = None
    resume: Annotated[
        bool, Option("--resume", help="Go on with a run to a .parquet file that has stopped.")
    ] = False
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Search on the workers of this Dask scheduler.")
    ] = None

    def check(self, out: Path | None, can_resume: bool = False) -> None:
        """Refuse options that would have no effect."""
        if not _streams(out) and ((self.resume and not can_resume) or self.columns is not None):
            option = "--resume" if self.columns is None else "--columns"
            raise InputError(f"{option} is for a run to a Parquet file; add --out NAME.parquet")

    def takes_over(self, out: Path | None) -> bool:
        """Whether `answer` is to do the command's work, as the result is not to be held."""
        return self.estimate or _streams(out)

    def answer(
        self, question: str, *arguments: Any, out: Path | None, as_json: bool, **keywords: Any
    ) -> None:
        """Estimate or write; the arguments and keywords are those of `cf.<question>`."""
        if self.estimate:
            return _estimate(question, arguments, keywords, as_json)
        from conefold.formats import parquet

        thing, write = _THINGS[question], getattr(parquet, f"write_{question}")
        try:
            count = write(*arguments, out, columns=self._names, resume=self.resume, **keywords)
        except Incomplete as error:
            facts = {f"{thing}s": None, "complete": False, "found": error.partial}
            show(facts, [f"incomplete: {counted(error.partial, thing)} so far"], as_json=as_json)
            raise
        show({f"{thing}s": count, "complete": True}, [counted(count, thing)], as_json=as_json)
        return note(f"wrote {out}")

    @property
    def _names(self) -> list[str] | None:
        if self.columns is None:
            return None
        return [name for name in self.columns.replace(",", " ").split() if name != "none"]


def _streams(out: Path | None) -> bool:
    return out is not None and out.suffix.lower() in STREAMS


def _estimate(
    question: str, arguments: tuple[Any, ...], keywords: dict[str, Any], as_json: bool
) -> None:
    from conefold import queries

    kept = {key: keywords[key] for key in keywords.keys() - _OF_A_RUN}
    budget = {} if keywords["timeout"] is None else {"budget": keywords["timeout"]}
    found = getattr(queries, f"estimate_{question}")(*arguments, **kept, **budget)
    show({"estimate": asdict(found)}, [found.describe(_THINGS[question])], as_json=as_json)
