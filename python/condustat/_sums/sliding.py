"""The means of some terms over very many windows that move one way along a series of rows."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from condustat import _core
from condustat._functionals.built_ins import BUILT_INS
from condustat._functionals.statistic import Statistic
from condustat._functionals.terms import BuiltInTerm, CutTerm, One, Term
from condustat._sums.local import Options
from condustat._sums.progress import progress_bar
from condustat._types import Floats, Indices

Rows = NDArray[np.uint32]
Extent = int | tuple[Rows, Rows]


class Decay(NamedTuple):
    """A weight halves each `halflife` on the `clock`, which by default counts the rows."""

    clock: Floats | None
    halflife: float


class Parabola(NamedTuple):
    """The weight is 1 − u², or its square, where u = (z − point) / bandwidth."""

    z: Floats
    points: Floats
    bandwidth: float
    squared: bool


class Series(NamedTuple):
    """Contiguous columns, and windows over their rows.

    `extent` gives each window's start and end, which never decrease. A count stands for a window
    at each row, of that many rows up to it. Without a `profile`, a window weighs its rows alike.
    """

    y: list[Floats]
    sample_weight: Floats | None
    extent: Extent
    profile: Decay | Parabola | None

    @property
    def is_flat(self) -> bool:
        return self.profile is None and self.sample_weight is None

    def ranges(self) -> tuple[Rows, Rows]:
        """The start and the end of each window."""
        if isinstance(self.extent, tuple):
            return self.extent
        ends = np.arange(1, len(self.y[0]) + 1)
        return np.maximum(ends - self.extent, 0).astype(np.uint32), ends.astype(np.uint32)

    def select(self, windows: slice) -> Series:
        """Some consecutive windows, with only their rows."""
        starts, ends = (each[windows] for each in self.ranges())
        rows, profile = slice(starts[0], ends[-1]), self.profile
        if isinstance(profile, Parabola):
            profile = profile._replace(z=profile.z[rows], points=profile.points[windows])
        elif profile is not None and profile.clock is not None:
            profile = profile._replace(clock=profile.clock[rows])
        weights = None if self.sample_weight is None else self.sample_weight[rows]
        extent = starts - starts[0], ends - starts[0]
        return Series([y[rows] for y in self.y], weights, extent, profile)


def can_slide(statistic: Statistic | One, series: Series, options: Options) -> bool:
    """Whether every term has a way to follow these windows."""
    # Of order 2 or less, any g has; and converting a user's g could mean compiling it.
    higher = [term for term in _terms(statistic) if term.order > 2]
    cuts = [term for term in _terms(statistic) if isinstance(term, CutTerm)]
    return (
        options.method == "auto"
        and not (cuts and isinstance(series.profile, Parabola))
        and options.n_tuples is None
        and all(isinstance(term, BuiltInTerm) for term in higher)
        and all(_core.can_slide(_named(term, series), series.is_flat) for term in [*higher, *cuts])
    )


def slide(
    statistic: Statistic | One, series: Series, min_rows: int, options: Options, n_jobs: int | None
) -> tuple[Floats, Indices]:
    """The (terms, windows) means, and the windows whose means are inexact and not to be used.

    `One` gives Kish's effective number of rows. A window with under `min_rows` rows gives NaN.
    """
    if options.executor is None:
        return _in_process(statistic, series, min_rows, options.progress, n_jobs)
    from condustat._sums.distributed.executors import count_workers, gather

    series = series._replace(extent=series.ranges())
    n_windows = len(series.ranges()[0])
    step = -(-n_windows // (2 * count_workers(options.executor)))
    firsts = range(0, n_windows, step)
    parts = (series.select(slice(first, first + step)) for first in firsts)
    tasks = (partial(_in_process, statistic, part, min_rows, False, n_jobs or 1) for part in parts)
    means, inexact = zip(
        *gather(options.executor, tasks, len(firsts), options.progress), strict=True
    )
    return np.hstack(means), np.concatenate([*map(np.add, inexact, firsts)])


def slide_correlation(
    statistic: Statistic, series: Series, min_rows: int, options: Options, n_jobs: int | None
) -> Floats | None:
    """The correlation's values from one pass for its three terms, in this process.

    None for another statistic, for weights, or if a window with enough rows has no value.
    """
    if not (statistic is BUILT_INS["correlation"] and series.is_flat and options.executor is None):
        return None
    terms = [("correlation", _named(statistic.terms[0], series)[1])]
    with progress_bar(options.progress) as report:
        values, undefined = _core.slide(series, terms, None, min_rows, n_jobs, report)
    return None if len(undefined) else values[0]


def can_slide_variances(statistic: Statistic, series: Series, options: Options) -> bool:
    """Whether the statistic is a function of moments, of one or two columns."""
    if statistic.enumerated or not can_slide(statistic, series, options):
        return False
    return _core.can_slide_variances([_named(t, series) for t in statistic.terms])


def slide_variances(
    statistic: Statistic,
    series: Series,
    gradient: Floats,
    min_rows: int,
    options: Options,
    n_jobs: int | None,
) -> tuple[Floats, Indices]:
    """Σφ² in each trailing window, and the windows in which it is inexact and not to be used.

    That takes less time here than the gradient would to reach an executor's workers.
    """
    variances, inexact = _in_process(
        statistic, series, min_rows, options.progress, n_jobs, gradient
    )
    return variances[0], inexact


def _in_process(
    statistic: Statistic | One,
    series: Series,
    min_rows: int,
    progress: bool | str,
    n_jobs: int | None,
    gradient: Floats | None = None,
) -> tuple[Floats, Indices]:
    terms = [_named(term, series) for term in _terms(statistic)]
    with progress_bar(progress) as report:
        means, inexact = _core.slide(series, terms, gradient, min_rows, n_jobs, report)
    return means, inexact.astype(np.intp)


def _terms(statistic: Statistic | One) -> tuple[Term | One, ...]:
    return (statistic,) if isinstance(statistic, One) else statistic.terms


def _named(term: Term | One, series: Series) -> tuple[str | None, _core.Term]:
    name = term.name if isinstance(term, BuiltInTerm) else None
    return name, term.to_core(len(series.y), True, False)
