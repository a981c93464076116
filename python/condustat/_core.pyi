from collections.abc import Callable, Sequence
from typing import TypeAlias, final

import numpy as np
from numpy.typing import NDArray
from typing_extensions import CapsuleType

_Floats: TypeAlias = NDArray[np.float64]
_Codes: TypeAlias = NDArray[np.uint32]
_Linearisation: TypeAlias = tuple[_Floats, _Floats]
_Report: TypeAlias = Callable[[float], None] | None
_Named: TypeAlias = tuple[str | None, Term]
_Profile: TypeAlias = tuple[_Floats | None, float] | tuple[_Floats, _Floats, float, bool] | None
_Series: TypeAlias = tuple[Sequence[_Floats], _Floats | None, int | tuple[_Codes, _Codes], _Profile]

__all__ = [
    "MISSING",
    "Estimator",
    "Regressors",
    "Sample",
    "Term",
    "__version__",
    "can_slide",
    "can_slide_variances",
    "centred_ranges",
    "descend",
    "distinct_rows",
    "finite_columns",
    "gram",
    "largest_size",
    "locate",
    "matrices",
    "midranks",
    "partition",
    "slide",
    "sort",
    "tanh",
    "trailing_ranges",
]
__version__: str
MISSING: float

@final
class Sample:
    def __new__(
        cls,
        z: _Floats,
        y: _Floats,
        weights: _Floats | None,
        clusters: _Codes | None,
        kinds: tuple[Sequence[bool], Sequence[float]],
        n_jobs: int | None,
    ) -> Sample: ...
    def arrays(self) -> tuple[_Floats, _Floats, _Floats | None, _Codes | None]: ...
    def has_ties(self, column: int) -> bool: ...
    def original_rows(self) -> _Codes: ...

@final
class Term:
    @staticmethod
    def built_in(name: str, columns: Sequence[int], diagonal: bool) -> Term: ...
    @staticmethod
    def cut(name: str, column: int, levels: Sequence[float], reach: float) -> Term: ...
    @staticmethod
    def prioritized(
        outcomes: Sequence[tuple[bool, bool, float]], columns: Sequence[int], either_way: bool
    ) -> Term: ...
    def products(
        self,
        y: _Floats,
        rows: tuple[int, int],
        values: _Floats,
        factors: tuple[float, float],
        n_jobs: int | None,
    ) -> _Floats: ...
    @staticmethod
    def one(order: int) -> Term: ...
    @staticmethod
    def user(
        fill: Callable[[_Floats, int, _Floats, bool], _Floats],
        order: int,
        columns: Sequence[int],
        symmetric: bool,
        compiled: CapsuleType | None,
    ) -> Term: ...

@final
class Estimator:
    def __new__(
        cls,
        sample: Sample,
        terms: Sequence[Term],
        queries: tuple[_Floats, _Floats, _Codes | None],
        smoother: tuple[str, int],
        enumerate: bool,
        draws: tuple[int, int, NDArray[np.uint64]] | None,
        shard: tuple[int, int],
    ) -> Estimator: ...
    @property
    def evaluations(self) -> float: ...
    def rows(self, points: Sequence[int]) -> NDArray[np.uintp]: ...
    def means(self, report: _Report) -> tuple[_Floats, _Floats, _Floats]: ...
    def influence_sums(
        self,
        linearisation: _Linearisation,
        n_powers: int,
        strata: tuple[NDArray[np.uint32], _Floats] | None,
        report: _Report,
    ) -> _Floats: ...
    def covariance(self, linearisation: _Linearisation, report: _Report) -> _Floats: ...
    def scores(
        self, linearisation: _Linearisation, combinations: _Floats | None, report: _Report
    ) -> _Floats: ...
    def sampling_variance(self, linearisation: _Linearisation, report: _Report) -> _Floats: ...

def can_slide(term: _Named, flat: bool) -> bool: ...
def centred_ranges(
    z: _Floats, points: _Floats, reach: float, closed: bool
) -> tuple[_Codes, _Codes]: ...
def can_slide_variances(terms: Sequence[_Named]) -> bool: ...
def slide(
    series: _Series,
    terms: Sequence[_Named],
    gradient: _Floats | None,
    min_rows: int,
    n_jobs: int | None,
    report: _Report,
) -> tuple[_Floats, NDArray[np.uintp]]: ...

@final
class Regressors:
    def __new__(
        cls,
        blocks: Sequence[Sequence[tuple[_Floats, int, _Floats | None]]],
        n_rows: int,
        n_jobs: int | None,
    ) -> Regressors: ...
    def gram(self, weights: _Floats) -> _Floats: ...
    def cross(self, other: Regressors, weights: _Floats) -> _Floats: ...
    def sums(self, values: _Floats) -> _Floats: ...
    def sums_by_label(self, values: _Floats, labels: _Codes, start: int, stop: int) -> _Floats: ...
    def times(self, coef: _Floats) -> _Floats: ...
    def quadratic(self, matrix: _Floats) -> _Floats: ...
    def product_scores(self, coef: _Floats, chosen: list[int], values: _Floats) -> _Floats: ...

class PairSums:
    def __new__(
        cls,
        rows: tuple[Regressors, tuple[Regressors, Regressors], _Codes, _Floats],
        factors: tuple[_Floats, _Floats],
        counts: Sequence[tuple[float, float]],
        upwards: bool,
        expected: _Floats | None,
    ) -> PairSums: ...
    def by_row(self) -> _Floats: ...
    def cross(self) -> _Floats: ...
    def scores(self, start: int, stop: int, own: _Floats, map: _Floats) -> _Floats: ...

def descend(
    gram: _Floats, target: _Floats, bounds: _Floats, start: _Floats, sweeps: int
) -> _Floats: ...
def locate(values: _Floats, breaks: _Floats, n_jobs: int | None) -> _Floats: ...
def partition(
    axes: Sequence[_Floats], masses: _Floats, least: float, n_jobs: int | None
) -> _Codes: ...
def sort(values: _Floats, n_jobs: int | None) -> tuple[_Floats, _Codes]: ...
def trailing_ranges(
    times: NDArray[np.int64], span: int, n_jobs: int | None
) -> tuple[_Codes, _Codes]: ...
def finite_columns(matrix: _Floats, n_jobs: int | None) -> _Floats | None: ...
def gram(scores: _Floats, n_jobs: int | None) -> _Floats: ...
def matrices(
    sample: Sample,
    sum: str,
    windows: tuple[_Floats, _Floats],
    smoother: tuple[str, int],
    has_gaps: bool,
    report: _Report,
) -> tuple[_Floats, _Floats | None, NDArray[np.bool_]]: ...
def distinct_rows(matrix: _Floats) -> tuple[NDArray[np.intp], NDArray[np.intp]]: ...
def tanh(values: _Floats) -> _Floats: ...
def largest_size(values: _Floats) -> float: ...
def first_positions(codes: NDArray[np.uint32]) -> NDArray[np.intp]: ...
def totals(codes: NDArray[np.uint32], values: _Floats, size: int) -> _Floats: ...
def midranks(column: _Floats, n_jobs: int | None = None) -> _Floats: ...
