"""One BLAS thread for work that is made of thousands of small matrix products.

NumPy and SciPy each bring a pool of threads, and in turns the two make such work ten times slower.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

_in_charge = threading.Lock()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is the whole process's. So one thread at a time sets it, and puts it back."""
    with ExitStack() as stack:
        if _in_charge.acquire(blocking=False):
            stack.callback(_in_charge.release)
            stack.enter_context(_pools().limit(limits=1, user_api="blas"))
        yield


@cache
def _pools() -> Any:
    import scipy.linalg  # noqa: F401  (only libraries that are loaded can be found)
    from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped, unused-ignore]

    return ThreadpoolController()
