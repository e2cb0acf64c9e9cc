"""How much memory is left, and stopping in good time a result that would not fit."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from conefold.errors import ConefoldError
from conefold.search.records import Goal
from conefold.search.sizing import Sizer
from conefold.search.tasks import Standing
from conefold.search.walker import Job

_SMALL = 1 << 24  # bytes that are not worth asking about
_NOTABLE = 1 / 64  # the share of the room from which a search's final size is estimated
_PEAK = 2.25  # batches are copied into one, so a result briefly needs this many times its size
_SAMPLING = 0.1  # seconds
_STREAMING = {
    Goal.REGIONS: "cf.write_regions",
    Goal.BORDERS: "cf.write_boundary",
    Goal.LEVEL_SET: "cf.write_boundary",
    Goal.CONDITIONS: "cf.write_preimage",
}
_CGROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# For each version of control groups: the limit, the usage, and how the file cache is listed.
_VERSION_1 = "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"
_VERSION_2 = "memory.max", "memory.current", ""


class TooLarge(ConefoldError, MemoryError):
    """A result would not fit in memory. The message says how to get it in parts."""


def require_room(n_bytes: float, what: str, mend: str) -> None:
    """Refuse to make something of this size, if that much is not free."""
    if n_bytes > _SMALL and n_bytes > (free := free_memory()):
        raise TooLarge(f"{what} would need {_size(n_bytes)}, and {_size(free)} is free; {mend}")


class Watch:
    """Looks at a search whose records are all to be kept, each time that they have grown."""

    def __init__(self, job: Job) -> None:
        self._job, self._next_look = job, float(_SMALL)
        self._sizer: Sizer | None = None

    def __call__(self, standing: Standing) -> None:
        held = standing.n_bytes
        if held < self._next_look:
            return
        needed, room = _PEAK * held, free_memory() + held
        self._next_look = max(1.1 * held, _NOTABLE * room / _PEAK)
        if room > needed > _NOTABLE * room and standing.unfinished:
            each = needed / standing.n_records
            sizer = self._sizer = self._sizer or Sizer(self._job)
            if each * sizer.records[0].upper > room:  # sample on until it is sure to fit, or not to
                sizer.work(_SAMPLING)
            needed = max(needed, each * sizer.records[0].lower)
        if needed > room:
            call = _STREAMING.get(self._job.request.goal)
            stream = f"stream it to a file with {call} (--out FILE.parquet), or " if call else ""
            raise TooLarge(
                f"the result would need at least {_size(needed)} of memory, and {_size(room)} is "
                f"free; {stream}search a smaller domain"
            )


def free_memory() -> float:
    """The bytes that this process can still take, within its container's limit and its own."""
    import psutil

    return max(min(psutil.virtual_memory().available, *_own_room(), *_cgroup_room(), math.inf), 0)


def _own_room() -> Iterator[float]:
    if sys.platform == "linux":  # elsewhere these limits are missing, or not enforced
        import resource

        import psutil

        usage = psutil.Process().memory_info()
        for kind, used in ((resource.RLIMIT_AS, usage.vms), (resource.RLIMIT_DATA, usage.data)):
            if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                yield limit - used


def _cgroup_room() -> Iterator[float]:
    for folder, (limit, usage, prefix) in _control_groups():
        with suppress(OSError, ValueError, KeyError):  # no such group, or its limit is "max"
            room = int((folder / limit).read_text()) - int((folder / usage).read_text())
            listed = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
            yield room + sum(int(listed[f"{prefix}{kind}_file"]) for kind in ("active", "inactive"))


def _control_groups() -> Iterator[tuple[Path, tuple[str, str, str]]]:
    """This process's groups and all above them. In a container, only the topmost may be there."""
    with suppress(OSError, ValueError):
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or "memory" in controllers.split(","):
                group, files = Path(name.lstrip("/")), _VERSION_1 if controllers else _VERSION_2
                yield from ((_CGROUPS / controllers / up, files) for up in (group, *group.parents))


def _size(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:.3g} GB" if n_bytes >= 999.5e6 else f"{n_bytes / 1e6:.0f} MB"
