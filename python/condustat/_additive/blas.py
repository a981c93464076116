"""Keeps BLAS on one thread during a fit.

A fit's matrices are small. More threads gain nothing on them, make the bits depend on their
number, and spin against the core's own workers or any other load.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import scipy.linalg  # noqa: F401 (A controller sees only the libraries that are loaded.)
from threadpoolctl import ThreadpoolController

from condustat._process import SharedSetting

_BLAS = ThreadpoolController().select(user_api="blas")


def _set_threads(counts: list[int]) -> None:
    # Recent versions of threadpoolctl ignore other threads from when one sets OpenBLAS's limit
    # until it leaves a `with` block. This block selects no library, so leaving it undoes nothing.
    with _BLAS.select().limit():
        for library, count in zip(_BLAS.lib_controllers, counts, strict=True):
            library.set_num_threads(count)


@contextmanager
def _one_thread() -> Iterator[None]:
    """Unlike threadpoolctl's own limit, this may end in another thread than it began in."""
    before = [library.num_threads for library in _BLAS.lib_controllers]
    _set_threads([1] * len(before))
    try:
        yield
    finally:
        _set_threads(before)


ONE_BLAS_THREAD = SharedSetting(_one_thread)
