"""The observations, as the core holds them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from condustat import _core
from condustat._checks import thread_count
from condustat._inputs.data import Data
from condustat._lazy import lazy


class Sample:
    """A private copy of the rows, sorted for the search of windows. It also caches sorts of y."""

    def __init__(self, data: Data, n_jobs: int | None = None) -> None:
        self.n_jobs = thread_count(n_jobs)
        arrays = data.z, data.y, data.sample_weight, data.groups
        kinds = data.covariates.exact.tolist(), data.covariates.periods.tolist()
        self.core = _core.Sample(*arrays, kinds, self.n_jobs)
        self.n_rows = len(data.z)
        self.covariates = data.covariates
        self.y_names = data.y_names
        self.data = Data(*self.core.arrays(), data.covariates, data.y_names)

    @lazy
    def n_groups(self) -> int | None:
        return None if self.data.groups is None else int(self.data.groups.max()) + 1

    @lazy
    def original_rows(self) -> NDArray[np.uint32]:
        """Each sorted row's position in the input."""
        return self.core.original_rows()

    def take(self, rows: NDArray[np.integer[Any]]) -> Data:
        """Some of the sorted rows, in the order given."""
        return self.data.take(rows)

    def in_order(self) -> Data:
        """The rows as they came."""
        places = np.empty(self.n_rows, np.intp)
        places[self.original_rows] = np.arange(self.n_rows)
        return self.take(places)

    def __reduce__(self) -> tuple[Any, ...]:
        return Sample, (self.in_order(), self.n_jobs)
