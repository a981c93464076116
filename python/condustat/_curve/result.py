"""`Estimate`: the values, and the inference that is derived from them on demand."""

from __future__ import annotations

import dataclasses
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from condustat._checks import probability
from condustat._curve.contrast import Contrast, Errors, Matches
from condustat._curve.queries import IN_ORDER, Places, query_columns
from condustat._curve.text import brief, brief_table
from condustat._curve.windows import of_lower_degree, unbiased_windows
from condustat._inference.events import Events
from condustat._inference.influence import UNCORRELATED, Influence, SerialFactors
from condustat._inputs.frames import beside, build_frame
from condustat._lazy import lazy
from condustat._sums.step import check_covariance_size
from condustat._types import Flags, Floats, Indices, Seed
from condustat._warnings import warn

if TYPE_CHECKING:
    from condustat._functionals.statistic import Statistic
    from condustat._inference.dependence import Dependence
    from condustat._inference.intervals import Intervals
    from condustat._inference.trend import Trend
    from condustat._inputs.covariates import Covariates
    from condustat._sums.request import Request
    from condustat._sums.step import FirstStep
    from condustat._windows.design import Design

RECOMPUTED = "_step", "_influence", "_intervals"


class Provenance(NamedTuple):
    """What a request doesn't show of the call behind it. `dependence` is in the input's order."""

    automatic: bool
    adjust: Any
    changed_y: bool
    dependence: Dependence
    overall: bool = False  # z was None
    events: Events | None = None  # those of y, if it has changed
    trend: Trend | None = None
    serial: SerialFactors | None = None  # if they needn't be measured


class Estimate:
    """A conditional functional at N queries, as returned by `estimate`.

    Everything but `value` is computed when first read, from a private copy of the data.

    Attributes
    ----------
    value : ndarray of shape (N,)
        The estimates; NaN where a window has too few rows or the functional is undefined.
    design : Design
        The queries. Pass it as ``at`` to estimate at the same ones.
    adjust : bool or regressor
        The setting of ``adjust`` that was used.
    """

    # Private results are those of the request's queries, and public ones those of the design's.
    _places: Places = IN_ORDER

    def __init__(
        self,
        request: Request,
        step: FirstStep,
        design: Design,
        places: Places,
        library: str,
        provenance: Provenance,
    ) -> None:
        trend = provenance.trend
        self._value = step.value if trend is None else step.value + trend.added
        self.value: Floats = self._value[places].copy()
        self.design = design
        self.adjust = provenance.adjust
        self._request, self._places = request, places
        self._step = step
        self._library = library
        self._provenance = provenance
        self._warned = False

    @property
    def functional(self) -> Statistic:
        """The functional, in a form that `estimate` and `combine` take."""
        return self._request.statistic

    @property
    def name(self) -> str:
        """The name of the functional."""
        return self._request.statistic.name

    @property
    def covariates(self) -> Covariates:
        """The names and kinds of the columns of ``z``."""
        return self._request.sample.covariates

    @property
    def y_names(self) -> tuple[str, ...]:
        """The names of the columns of ``y``."""
        return self._request.sample.y_names

    @property
    def bandwidth(self) -> Any:
        """The bandwidth used, in the units of ``z``.

        A number, or one for each covariate. If the automatic choice had to widen some thin
        windows, one row for each of ``design.points``. Passed back with ``at=design`` and
        `adjust`, it reproduces `value`.
        """
        widths = self._request.bandwidth
        widths = widths if widths.ndim == 1 else widths[self._places]
        return self.covariates.decode_bandwidth(widths.copy())

    @lazy
    def stderr(self) -> Floats:
        """The standard errors of `value`, (N,): the root of the summed squared influence values.

        With ``groups``, influence values are summed within each cluster first, and a window that
        lies in one cluster gives NaN. ``strata`` and ``time`` are allowed for too. Standard errors
        measure noise alone; `conf_int` also allows for the smoothing bias.
        """
        return self._stderr()[self._places]

    @lazy
    def n_effective(self) -> Floats:
        """Kish's effective number of rows, (Σw)² / Σw², in each query's smallest window, (N,)."""
        return self._step.n_effective[self._places].copy()

    @lazy
    def denominator(self) -> Floats:
        """The paper's N_k at each query, (N,), which estimates a product of k densities."""
        return self._step.denominator()[self._places]

    @lazy
    def mc_error(self) -> Floats | None:
        """The Monte Carlo standard error due to ``n_tuples``, (N,); None for exact sums."""
        return self._step.mc_error()

    def cov(self) -> Floats:
        """Return the covariance matrix of `value`.

        Returns
        -------
        ndarray of shape (N, N)
            Its diagonal is the square of `stderr`.
        """
        check_covariance_size(len(self.value))
        covariance = self._influence.covariance()
        covariance[self._in_one_cluster] = covariance[:, self._in_one_cluster] = np.nan
        return covariance[self._places][:, self._places]

    def influence(self) -> Floats:
        """Return the derivative of each estimate by the log of each row's sample weight.

        Returns
        -------
        ndarray of shape (n, N), or (number of clusters, N) with ``groups``
            Rows are in the order of the input, without those dropped for a missing value or a
            weight of zero.
        """
        sample = self._request.sample
        scores = self._step.influence()[:, self._places]
        if sample.n_groups is not None:
            return scores
        in_order = np.empty_like(scores)
        in_order[sample.original_rows] = scores
        return in_order

    def conf_int(self, confidence_level: float = 0.95) -> Floats:
        """Return a confidence interval for the true functional at each query.

        The intervals allow for smoothing bias: they are centred and scaled with local-quadratic
        weights, so they are not ``value ± 1.96 * stderr``. They hold the estimate, stay
        within the functional's range, and are all of it where the data can't measure the noise.

        Parameters
        ----------
        confidence_level : float, default 0.95

        Returns
        -------
        ndarray of shape (N, 2)
            The lower and upper limits.
        """
        probability("confidence_level", confidence_level)
        return self._intervals.limits(1 - confidence_level)[self._places]

    def pvalue(self, value: float = 0) -> Floats:
        """Return, at each query, the p-value of the test that the true functional equals `value`.

        It is one minus the confidence level at which `conf_int` just excludes the value.

        Parameters
        ----------
        value : float, default 0
            For no difference, a comparison needs 0.5 if it is a probability, and 1 if a ratio.

        Returns
        -------
        ndarray of shape (N,)
        """
        if not isinstance(value, Real) or not np.isfinite(float(value)):
            raise ValueError(f"value must be a finite number; got {value!r}.")
        return self._intervals.uncertainty.pvalue(float(value))[self._places]

    def conf_band(self, confidence_level: float = 0.95, *, rng: Seed = 0) -> Floats:
        """Return limits that cover the true functional at all the queries at once.

        Parameters
        ----------
        confidence_level : float, default 0.95
        rng : int or numpy.random.Generator, default 0
            The seed for simulating the critical value. The default gives the same band each time.

        Returns
        -------
        ndarray of shape (N, 2)
            The lower and upper limits, which enclose those of `conf_int`.
        """
        probability("confidence_level", confidence_level)
        return self._intervals.band(1 - confidence_level, rng)[self._places]

    def to_frame(self, confidence_level: float = 0.95) -> Any:
        """Return a table with one row a query.

        Parameters
        ----------
        confidence_level : float, default 0.95

        Returns
        -------
        data frame
            Of the library that ``z`` or ``y`` came in, and pandas for arrays. Its columns are
            the covariates (on tuples ``z1``, ``z2``, or ``age_1``, ``age_2``), ``value``,
            ``stderr``, ``lower`` and ``upper`` from `conf_int`, ``n_effective`` and any
            ``mc_error``.
        """
        results = self._results(confidence_level)
        return build_frame(beside(self._query_columns(slice(None)), results), self._library)

    def contrast(self, column: str, reference: Any = None) -> Contrast:
        """Return each other category's estimates less the reference's, at their common points.

        For a comparison, it takes the tuples whose points all lie in one category, and so says how
        the comparison differs between subgroups.

        Parameters
        ----------
        column : str
            A categorical covariate, or one of 0 and 1.
        reference : optional
            One of its labels. By default, the first.

        Returns
        -------
        Contrast
        """
        matches = Matches.of(self._request, column, reference)
        errors = Errors(self._stderr_of_differences, partial(getattr, self, "_intervals"))
        return Contrast(self._request, self._value, matches, errors, self._library)

    def plot(self, ax: Any = None, **options: Any) -> Any:
        """Draw the curve with its band, or a heat map for two dimensions. Needs matplotlib.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
        **options
            ``band`` (``"simultaneous"``, None, or ``"pointwise"``, the default for categories
            and after `rolling`), ``confidence_level``, and ``fixed``, a dict of covariates to hold
            at one value. The rest go to matplotlib.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from condustat._plots import plot_estimate

        return plot_estimate(self, ax, **options)

    def __repr__(self) -> str:
        request, size = self._request, len(self.value)
        kind = "points" if request.tuples is None else "tuples"
        notes = []
        if (smooth := ~self.covariates.exact).any():  # Categories are matched exactly.
            by_point = request.bandwidth.ndim == 2
            bandwidth = "by point" if by_point else brief(np.ravel(self.bandwidth)[smooth])
            notes += [f"{request.options.kernel} kernel", f"bandwidth {bandwidth}"]
        notes += ["adjusted margins"] * (self._provenance.changed_y or bool(self._provenance.trend))
        notes.append(self._provenance.dependence.description)
        if self._provenance.overall:
            lower, upper = self.conf_int()[0]
            return (
                f"Estimate of {self.name} from {request.sample.n_rows:,} rows ({notes[-1]}): "
                f"{self.value[0]:.4g}, with a 95% interval from {lower:.4g} to {upper:.4g}"
            )
        return (
            f"Estimate of {self.name} at {size:,} {kind} from {request.sample.n_rows:,} rows "
            f"({', '.join(notes)})\n" + brief_table(self._query_columns, self.value)
        )

    def __getstate__(self) -> dict[str, Any]:
        # The sums are recomputed if needed, and locally: an executor can't travel.
        state = {k: v for k, v in vars(self).items() if k not in RECOMPUTED}
        options = dataclasses.replace(self._request.options, executor=None)
        return state | {"_request": self._request._replace(options=options)}

    @lazy
    def _step(self) -> FirstStep:
        return self._request.run()

    @lazy
    def _serial(self) -> SerialFactors:
        statistic, sample, *_, options = self._request
        if (dependence := self._provenance.dependence).time is None:
            return UNCORRELATED
        if self._provenance.serial is not None:
            return self._provenance.serial
        from condustat._windows.pilot import serial_factors

        data = dataclasses.replace(sample.in_order(), time=dependence.time)
        return serial_factors(statistic, data, dependence.exact_units, options, sample.n_jobs)

    @lazy
    def _influence(self) -> Influence:
        units = self._provenance.dependence.exact_units
        return Influence(self._request, units, self._serial, self._step)

    @lazy
    def _intervals(self) -> Intervals:
        from condustat._inference.intervals import Intervals

        own, automatic = self._influence, self._provenance.automatic
        request, n_terms = unbiased_windows(own.request, automatic, max(own.serial.local, 1))
        # An automatic window may be wide, and its plain mean would then miss a trend at its edge.
        plain = own.at(of_lower_degree(request)) if automatic else None
        events, trend = self._provenance.events, self._provenance.trend
        intervals = Intervals(own, own.at(request), n_terms, plain, self._value, events, trend)
        self._warn_of_clusters(intervals.too_few_clusters)
        return intervals

    @lazy
    def _in_one_cluster(self) -> Flags:
        alone = self._influence.in_one_unit & ~self._step.empty
        self._warn_of_clusters(alone)
        return alone

    def _stderr(self) -> Floats:
        return np.where(self._in_one_cluster, np.nan, np.sqrt(self._influence.variance))

    def _stderr_of_differences(self, own: Indices, base: Indices) -> Floats:
        variance = np.square(self._stderr()[[own, base]]).sum(axis=0)
        variance -= 2 * self._influence.paired_covariance(own, base)
        return np.asarray(np.sqrt(variance.clip(min=0)))

    def _warn_of_clusters(self, affected: Flags) -> None:
        if affected.any() and not self._warned:
            self._warned, affected = True, affected[self._places]
            warn(
                f"{affected.sum():,} of {len(affected):,} queries have too few clusters in their "
                "windows to measure the noise. There, intervals span the whole range, and stderr "
                "is NaN for a single cluster. Use smaller groups or a larger bandwidth."
            )

    def _results(self, confidence_level: float) -> dict[str, Floats]:
        lower, upper = self.conf_int(confidence_level).T
        results = {
            "value": self.value,
            "stderr": self.stderr,
            "lower": lower,
            "upper": upper,
            "n_effective": self.n_effective,
        }
        if self.mc_error is not None:
            results["mc_error"] = self.mc_error
        return {name: column.copy() for name, column in results.items()}

    def _query_columns(self, queries: Any) -> dict[str, Any]:
        points, tuples = self._request.points[self._places], self._request.tuples
        if self._provenance.overall:
            return {}
        return query_columns(self.covariates, points, tuples, queries)
