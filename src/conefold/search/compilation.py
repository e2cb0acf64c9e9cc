"""How kernels are compiled, and how their machine code is kept on disk.

Kernels allocate nothing: Python hands them every array. So numba's reference counting is off,
which would otherwise cost an atomic operation for each array at each call.
"""

import contextlib
import functools
import hashlib
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.types import unliteral

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
INLINE = _OPTIONS | {"no_cpython_wrapper": True, "forceinline": True}


def _inner(function: Function, options: dict[str, Any]) -> Function:
    dispatcher = numba.njit(**options)(function)
    # numba would compile a copy for each constant that a caller passes, which only costs time.
    template = dispatcher.get_call_template
    dispatcher.get_call_template = lambda kinds, named: template([*map(unliteral, kinds)], named)
    return cast(Function, dispatcher)


def inline(function: Function) -> Function:
    """A kernel in the hot loop. It is copied into its callers, and Python cannot call it."""
    return _inner(function, INLINE)


def kernel(function: Function) -> Function:
    """A kernel that is large or seldom run, and so stays a call. Python cannot call it."""
    return _inner(function, _OPTIONS | {"no_cpython_wrapper": True})


def entry(function: Function) -> Function:
    """A kernel that Python calls. It releases the GIL, and is cached where there is room."""
    dispatcher = numba.njit(**_OPTIONS, nogil=True)(function)
    with contextlib.suppress(RuntimeError):  # numba found no folder that it may write to
        dispatcher._cache = _KernelCache(function)
    return cast(Function, dispatcher)


def compiled(dispatcher: Any, *arguments: Any) -> Callable[..., Any]:
    """The machine code of an `entry` for arguments like these, without numba's dispatch."""
    signature = tuple(map(numba.typeof, arguments))
    if signature not in dispatcher.overloads:
        with event.install_listener("numba:compile", _Announcer(dispatcher)):
            _in_thread(lambda: dispatcher.compile(signature))
    return cast(Callable[..., Any], dispatcher.overloads[signature].entry_point)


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
            print(f"conefold: compiling the search, in under half a minute; {later}", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        """There is nothing to add."""


@functools.cache
def _fingerprint() -> str:
    folder = Path(__file__).parent
    sources = [*sorted(folder.rglob("*.py")), folder.parent / "tolerance.py"]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


class _KernelCache(FunctionCache):  # type: ignore[misc]
    """numba's cache, made to watch every kernel's source and to survive a bad disk."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = _fingerprint()  # numba watches the entry's file alone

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
