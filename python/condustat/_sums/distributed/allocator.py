"""Let a worker reuse the memory of a NumPy g's temporary arrays.

Dask starts its workers with MALLOC_TRIM_THRESHOLD_ set, which makes glibc give every freed array
back to the system. A NumPy g then spends most of its time in page faults.
"""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

from condustat._process import SharedSetting

# The parameters of mallopt.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
# Left to itself, glibc starts the second at 128 kB, and raises the two as far as these.
_FIRST_MMAP, _MOST_MMAP, _MOST_TRIM = 128 << 10, 32 << 20, 64 << 20


@contextmanager
def _suspend_trimming() -> Iterator[None]:
    trim = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    if not trim.isdigit() or platform.libc_ver()[0] != "glibc":
        yield
        return
    _set_thresholds(_MOST_TRIM, _MOST_MMAP)
    yield
    mmap = os.environ.get("MALLOC_MMAP_THRESHOLD_", "")
    _set_thresholds(int(trim), int(mmap) if mmap.isdigit() else _FIRST_MMAP)


def _set_thresholds(trim: int, mmap: int) -> None:
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_TRIM_THRESHOLD, trim)
    mallopt(_M_MMAP_THRESHOLD, mmap)


REUSING_MEMORY = SharedSetting(_suspend_trimming)
