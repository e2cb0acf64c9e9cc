"""Kernels that Python calls, and how their machine code is kept on disk."""

import contextlib
import functools
import hashlib
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numba
from numba.core import event
from numba.core.caching import FunctionCache

from conefold.search.bundles import Bundle


class MachineCode(NamedTuple):
    call: Callable[..., Any]  # takes a bundle by its address, and releases the GIL while it runs
    address: int  # for other kernels to call


_MACHINE_CODE: dict[tuple[Any, ...], MachineCode] = {}
_LOCK = threading.Lock()
_WAITS: list[float] = []  # the seconds that each kernel took to compile or load
# No kernel reads these.
_DRIVERS = (
    *("cluster", "ledger", "nearest/hunt", "nearest/leaves", "sizing", "stints", "stretches"),
    *("tasks", "walker"),
)


def working_time() -> float:
    """Seconds on a clock that leaves out the waits for kernels. Time limits run on it."""
    return time.monotonic() - sum(_WAITS)


def machine_code(function: Callable[..., Any], *examples: Bundle | int) -> MachineCode:
    """Compile a function of arguments like these that returns an integer, or read it from disk."""
    key = (function, *(type(getattr(example, "contents", 0)) for example in examples))
    with _LOCK:
        if key not in _MACHINE_CODE:
            started = time.monotonic()
            options = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
            dispatcher = numba.njit(nogil=True, **options)(function)
            with contextlib.suppress(RuntimeError):  # numba found no folder that it may write to
                dispatcher._cache = _KernelCache(function)
            kinds = tuple(getattr(example, "type", numba.int64) for example in examples)
            with event.install_listener("numba:compile", _Announcer(dispatcher)):
                _in_thread(lambda: dispatcher.compile(numba.int64(*kinds)))
            code = dispatcher.overloads[kinds]
            address = code.library.get_pointer_to_function(code.fndesc.llvm_func_name)
            _MACHINE_CODE[key] = MachineCode(code.entry_point, address)
            _WAITS.append(time.monotonic() - started)
    return _MACHINE_CODE[key]


def _in_thread(job: Callable[[], object]) -> None:
    """Wait for `job` where Ctrl-C is heard; the compiler itself is deaf to it for seconds."""
    errors: list[Exception] = []

    def run() -> None:
        try:
            job()
        except Exception as error:
            errors.append(error)

    thread = threading.Thread(target=run, name="conefold-compiler")
    thread.start()
    while thread.is_alive():
        thread.join(0.1)
    if errors:
        raise errors[0]


class _Announcer(event.Listener):  # type: ignore[misc]
    """Explains the wait, when a kernel is not in the cache."""

    def __init__(self, dispatcher: Any) -> None:
        self._dispatcher = dispatcher

    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"] is self._dispatcher:
            kept = isinstance(self._dispatcher._cache, _KernelCache)
            later = "later runs reuse it" if kept else "set NUMBA_CACHE_DIR to a folder to keep it"
            name = self._dispatcher.py_func.__name__
            print(
                f"conefold: compiling a kernel ({name}), which takes a few seconds; {later}",
                file=sys.stderr,
            )

    def on_end(self, ended: Any) -> None:
        """There is nothing to add."""


@functools.cache
def fingerprint() -> str:
    folder = Path(__file__).parent
    kernels = set(folder.rglob("*.py")) - {folder / f"{name}.py" for name in _DRIVERS}
    sources = [*sorted(kernels), folder.parent / "tolerance.py"]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


class _KernelCache(FunctionCache):  # type: ignore[misc]
    """numba's cache, made to watch every kernel's source and to survive a bad disk."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = fingerprint()  # numba watches the entry's file alone

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba's own version first imports its whole array library, which no kernel links to.
        try:
            return self._load_overload(signature, context)
        except Exception:  # a damaged file can fail to unpickle in any way
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, code: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(signature, code)
