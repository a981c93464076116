"""`Contrast`: the differences between the curves of an estimate's categories."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from condustat._checks import probability
from condustat._curve.queries import query_columns
from condustat._curve.text import brief_table
from condustat._inference.uncertainty import holding
from condustat._inputs.covariates import Covariates
from condustat._inputs.frames import beside, build_frame
from condustat._lazy import lazy
from condustat._sums.kernels import KERNELS
from condustat._types import Floats, Indices, Seed
from condustat._windows.design import Design
from condustat._windows.points import as_given

if TYPE_CHECKING:
    from condustat._functionals.statistic import Statistic
    from condustat._inference.intervals import Intervals
    from condustat._sums.request import Request


class Matches(NamedTuple):
    """Each of the `own` queries is its `base` but for one column, where that has `reference`."""

    column: int
    reference: int
    own: Indices
    base: Indices

    @classmethod
    def of(cls, request: Request, column: str, reference: Any) -> Matches:
        points = request.points
        covariates = request.sample.covariates.with_flags(points)
        allowed = [name for j, name in enumerate(covariates.names) if covariates.exact[j]]
        if column not in allowed:
            raise ValueError(
                f"column must name a covariate that holds categories, among {allowed}; got "
                f"{column!r}. Make numbers that are labels categorical first."
            )
        j, code = covariates.names.index(column), 0
        if np.median(request.bandwidth[..., j]) * KERNELS[request.options.kernel].reach > 1:
            raise ValueError(
                f"The windows mix the 0 and the 1 of {column!r}, which hides their difference. "
                "Pass it as booleans."
            )
        if reference is not None:
            alone = Covariates((column,), True, (covariates.scales[j],))
            code = int(alone.encode({column: [reference]}, "reference")[0, 0])
        slots = points[:, None] if request.tuples is None else points[request.tuples]
        rest = np.delete(slots, j, axis=2).reshape(len(slots), -1)
        places = np.unique(rest, axis=0, return_inverse=True)[1].ravel()
        is_within = np.ptp(slots[:, :, j], axis=1) == 0
        if not is_within.any():
            raise ValueError(
                f"contrast needs tuples whose points all have one category of {column!r}; got none."
            )
        is_base, base = is_within & (slots[:, 0, j] == code), np.full(len(slots), -1)
        base[places[is_base]] = np.flatnonzero(is_base)
        own = np.flatnonzero(is_within & ~is_base & (base[places] >= 0))
        if not len(own):
            raise ValueError(
                f"No other category of {column!r} shares a point with "
                f"{covariates.levels(j)[code]!r}. Pass the same points for each as at."
            )
        return cls(j, code, own, base[places[own]])


class Errors(NamedTuple):
    """An estimate's standard errors of differences and its intervals, computed on first use."""

    of_differences: Callable[[Indices, Indices], Floats]
    intervals: Callable[[], Intervals]


class Contrast:
    """Differences from a reference category at M points, as returned by `Estimate.contrast`.

    Attributes
    ----------
    value : ndarray of shape (M,)
        The estimate of each other category, less that of the reference at the same point.
    design : Design
        Those points, with the other categories.
    reference : object
        The label of the reference.
    """

    def __init__(
        self, request: Request, value: Floats, matches: Matches, errors: Errors, library: str
    ) -> None:
        sample = request.sample
        self.functional: Statistic = request.statistic
        self.covariates, self.y_names = sample.covariates.with_flags(request.points), sample.y_names
        self.value: Floats = value[matches.own] - value[matches.base]
        own = request.select(matches.own)
        self._points, self._tuples = own.points, own.tuples
        self.design = Design(as_given(self._points, self.covariates), self._tuples)
        self.reference = self.covariates.levels(matches.column)[matches.reference]
        self._matches, self._errors, self._library = matches, errors, library

    @lazy
    def stderr(self) -> Floats:
        """The standard errors of `value`, (M,). They allow for clusters that span categories."""
        return self._errors.of_differences(self._matches.own, self._matches.base)

    def conf_int(self, confidence_level: float = 0.95) -> Floats:
        """Return (M, 2) limits, an interval for each difference. They allow for smoothing bias."""
        alpha = 1 - probability("confidence_level", confidence_level)
        return self._limits(alpha)

    def conf_band(self, confidence_level: float = 0.95, *, rng: Seed = 0) -> Floats:
        """Return (M, 2) limits that cover all the differences at once.

        If any of them excludes 0, the curves differ at that level.
        """
        alpha = 1 - probability("confidence_level", confidence_level)
        own, base = self._matches.own, self._matches.base
        band = self._limits(self._errors.intervals().difference_alpha(own, base, alpha, rng))
        return holding(band, *self._limits(alpha).T)

    def to_frame(self, confidence_level: float = 0.95) -> Any:
        """Return the covariates, ``value``, ``stderr``, ``lower`` and ``upper`` as a table."""
        lower, upper = self.conf_int(confidence_level).T
        results = {"value": self.value, "stderr": self.stderr, "lower": lower, "upper": upper}
        columns = beside(self._query_columns(slice(None)), results)
        return build_frame({name: each.copy() for name, each in columns.items()}, self._library)

    def plot(self, ax: Any = None, **options: Any) -> Any:
        """Draw the differences and their band about a line at 0, as in `Estimate.plot`."""
        from condustat._plots import plot_estimate

        return plot_estimate(self, ax, self._description, **options)

    def __repr__(self) -> str:
        table = brief_table(self._query_columns, self.value)
        return f"Contrast of {self.functional.name} ({self._description})\n{table}"

    @property
    def _description(self) -> str:
        j = self._matches.column
        codes = np.unique(self._points[:, j])
        other = self.covariates.levels(j)[int(codes[0])] if len(codes) == 1 else "each"
        return f"{self.covariates.names[j]}: {other} minus {self.reference}"

    def _query_columns(self, queries: Any) -> dict[str, Any]:
        return query_columns(self.covariates, self._points, self._tuples, queries)

    @lazy
    def _correlation(self) -> Floats:
        return self._errors.intervals().paired_correlation(self._matches.own, self._matches.base)

    def _limits(self, alpha: float) -> Floats:
        own, base = self._matches.own, self._matches.base
        return self._errors.intervals().difference_limits(own, base, self._correlation, alpha)
