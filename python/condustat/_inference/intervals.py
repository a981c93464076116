"""Intervals and bands for kernel estimates, and for their differences."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from condustat._functionals.statistic import Statistic
from condustat._functionals.terms import CutTerm
from condustat._functionals.traits import UNBOUNDED, Bounds
from condustat._inference.band import MOST_QUERIES, pointwise_alpha
from condustat._inference.events import Events, least_error, rare_event_size
from condustat._inference.freedom import LEAST_FREEDOM_OF_ROWS, satterthwaite
from condustat._inference.influence import UNCORRELATED, Influence
from condustat._inference.quantiles import level_limits, rounding_error, thin_tails, values_at
from condustat._inference.trend import Trend
from condustat._inference.uncertainty import Uncertainty, holding
from condustat._lazy import lazy
from condustat._sums.request import Request
from condustat._types import Flags, Floats, Indices, Seed

# The points of an interval at which `combine`'s function is evaluated.
_PATH = np.linspace(0, 1, 17)[:, None]
# A standard error below this share of its estimate is rounding.
_ROUNDING = 1e-13


class _Sampling(NamedTuple):
    """Each query's sampling distribution. Without degrees of freedom, its variance is unknown."""

    centre: Floats
    stderr: Floats  # corrected for leverage
    skewness: Floats
    freedom: Floats
    trials: Floats  # the effective number of independent rows


class Intervals:
    """Limits that hold the estimates of `own`, and otherwise stay in the functional's range.

    They are centred and scaled by `unbiased`, the same queries under weights with less bias,
    wherever that has more informative rows than its `n_terms`; and elsewhere by `plain`.
    `events` are those of y before any adjustment, and `trend` is what to add back to θ.
    """

    def __init__(
        self,
        own: Influence,
        unbiased: Influence | None = None,
        n_terms: int = 1,
        plain: Influence | None = None,
        value: Floats | None = None,
        events: Events | None = None,
        trend: Trend | None = None,
    ) -> None:
        # A faster route to the same estimates may have rounded them differently.
        self.value = own.step.value if value is None else value.copy()
        statistic, y = own.request.statistic, own.request.sample.data.y
        on_tuples = own.request.tuples is not None
        self._events = events or Events.of(statistic, y)
        # Limits are found for the innermost part, and carried out through these functions.
        self._functions: list[tuple[Callable[..., Any], Bounds]] = []
        while (part := _carried_part(statistic)) is not None and statistic.func is not None:
            self._functions.insert(0, (statistic.func, statistic.range_for(y, on_tuples).bounds))
            statistic, own = part, own.of(part)
            unbiased, plain = unbiased and unbiased.of(part), plain and plain.of(part)
        self._own, self._unbiased, self._plain = own, unbiased or own, plain or own
        self._statistic, self._n_terms, self._own_trend = statistic, n_terms, trend
        self._bounds, self._link = statistic.range_for(y, on_tuples)
        # With the identity link an estimate may cross a declared bound, where noise remains.
        crosses = self._link == "identity" and self._bounds == self._statistic.bounds
        self._is_mean = statistic.is_linear and statistic.special_range is not None
        is_quantile = statistic.func is None and any(each.is_quantile for each in statistic.cuts)
        self._quantile = statistic.cuts[0] if is_quantile else None
        self._event = 1.0  # the share of the range by which a typical one moves y
        if self._is_mean and crosses and (event := rare_event_size(y[:, 0])):
            self._bounds, self._event, crosses = (float(y.min()), float(y.max())), event, False
        self._is_share = bool(np.isfinite(self._bounds).all()) and not crosses

    def limits(self, alpha: float) -> Floats:
        """(N, 2) limits that each miss with probability `alpha`."""
        return self.uncertainty.interval(alpha)

    def band(self, alpha: float, rng: Seed) -> Floats:
        """(N, 2) limits of which any misses with probability `alpha`."""
        band = self.limits(self.band_alpha(alpha, rng))
        return holding(band, *self.limits(alpha).T)

    def band_alpha(self, alpha: float, rng: Seed, stands_for: float = 1) -> float:
        """The miss rate of each query's limits in the band, if it `stands_for` so many."""
        generator = np.random.default_rng(rng)
        noisy = np.flatnonzero(self._sampling.freedom > 0)
        correlation = self._correlation(_some(noisy, generator))
        return pointwise_alpha(correlation, round(len(noisy) * stands_for), alpha, generator)

    def paired_correlation(self, first: Indices, second: Indices) -> Floats:
        """The correlation of each `first` query with its `second`, as in `_correlation`."""
        correlation = np.zeros(len(first))
        for influence, uses in self._influences:
            if (both := uses[first] & uses[second]).any():
                i, j, stderr = first[both], second[both], np.sqrt(influence.variance)
                with np.errstate(all="ignore"):
                    correlation[both] = influence.paired_covariance(i, j) / stderr[i] / stderr[j]
        return np.nan_to_num(correlation, posinf=0, neginf=0).clip(-1, 1)

    def difference_limits(
        self, first: Indices, second: Indices, correlation: Floats, alpha: float
    ) -> Floats:
        """(M, 2) limits for `value[first] - value[second]`, given their `paired_correlation`.

        Variances are recovered from the queries' own limits, which keeps their asymmetry (Zou and
        Donner, 2008).
        """
        centre = self._centre[:, None]
        reach = np.abs(self.uncertainty._replace(estimate=None).interval(alpha) - centre)
        # A difference's lower limit takes the first's lower limit and the second's upper one.
        a, b = reach[first], reach[second, ::-1]
        with np.errstate(invalid="ignore"):
            squares = (a**2 + b**2 - 2 * correlation[:, None] * a * b).clip(min=0)
        steps = np.where(np.isinf(a) | np.isinf(b), np.inf, np.sqrt(squares)) * [-1, 1]
        return holding(
            centre[first] - centre[second] + steps, self.value[first] - self.value[second]
        )

    def difference_alpha(self, first: Indices, second: Indices, alpha: float, rng: Seed) -> float:
        """The miss rate of each difference's limits, such that any misses with rate `alpha`."""
        generator = np.random.default_rng(rng)
        chosen = _some(np.arange(len(first)), generator)
        used, places = np.unique(np.r_[first[chosen], second[chosen]], return_inverse=True)
        i, j = places.reshape(2, -1)
        stderr = np.nan_to_num(self._sampling.stderr[used], posinf=0)
        covariance = self._correlation(used) * stderr * stderr[:, None]
        with_each = covariance[i] - covariance[j]
        correlation = _standardised(with_each[:, i] - with_each[:, j])
        return pointwise_alpha(correlation, len(first), alpha, generator)

    @lazy
    def too_few_clusters(self) -> Flags:
        alone = self._is_plain.copy()
        if alone.any():
            alone &= (self._plain.overlap.freedom == 0) & ~np.isnan(self.value)
        return alone

    @lazy
    def _unbiased_sampling(self) -> _Sampling:
        return _sampling_of(self._unbiased, self._events)

    @lazy
    def _is_plain(self) -> Flags:
        """Where a local polynomial would nearly interpolate, so limits use the plain weights."""
        sampling = self._unbiased_sampling
        usable = np.isfinite(sampling.centre + sampling.stderr) & (sampling.freedom > 0)
        return np.asarray(~usable | (sampling.trials < self._n_terms))

    @lazy
    def _sampling(self) -> _Sampling:
        figures = np.array(self._unbiased_sampling)
        if self._is_plain.any():
            figures = np.where(self._is_plain, _sampling_of(self._plain, self._events), figures)
        figures[:, np.isnan(self.value)] = np.nan
        sampling = _Sampling(*figures)
        # A window may show no noise although y varies, as when it misses a rare event.
        rounding = _ROUNDING * np.abs(sampling.centre)
        silent = sampling.stderr <= rounding
        y = self._own.request.sample.data.y
        if not (self._is_share or self._quantile) and silent.any() and np.ptp(y, axis=0).all():
            # Check the plain variance too: a local quadratic fits a parabola without residuals.
            sampling.freedom[silent & (self._own.variance <= rounding**2)] = 0
        return sampling._replace(stderr=np.maximum(sampling.stderr, rounding))

    @lazy
    def _request(self) -> Request:
        """The windows that the limits rest on, where they all have plain weights."""
        widths = self._plain.request.bandwidth, self._unbiased.request.bandwidth
        return self._own.request._replace(bandwidth=np.where(self._is_plain[:, None], *widths))

    @lazy
    def _trend(self) -> Trend | None:
        return self._own_trend and self._own_trend.in_windows(self._request.bandwidth)

    @lazy
    def _centre(self) -> Floats:
        added = self._trend.added if self._trend else 0
        centre = self._sampling.centre.clip(*self._bounds) + added
        for func, bounds in self._functions:
            with np.errstate(all="ignore"):
                centre = np.clip(func(centre), *bounds)
        return np.where(np.isfinite(centre), centre, self.value)

    @lazy
    def _open_ends(self) -> Flags:
        return thin_tails(self._statistic, self._own.step.means, self._sampling.trials)

    @lazy
    def uncertainty(self) -> Uncertainty:
        centre, stderr, skewness, freedom, trials = self._sampling
        known = Uncertainty(
            centre, stderr, freedom, skewness, self._bounds, None, self._carried, self.value
        )
        if term := self._quantile:
            levels = level_limits(self._request, term, stderr, trials)
            return Uncertainty(
                0 * centre,
                np.ones(len(centre)),
                freedom,
                transform=lambda steps: self._from_levels(term, levels(steps)),
                estimate=self.value,
            )
        stderr = np.hypot(stderr, rounding_error(self._unbiased.request, self._unbiased.step))
        known = known._replace(stderr=stderr)
        if not (self._statistic.analytic or self._statistic.func is None):
            return known._replace(centre=0 * centre, bounds=UNBOUNDED, transform=self._along_parts)
        if self._is_share:
            # The skewness of a few clusters is mostly noise, which Student's quantile allows for.
            seen = skewness * (self._own.units.labels is None)
            return known._replace(skewness=seen, trials=trials / self._event)
        centre = centre.clip(*self._bounds)
        if self._link == "log":
            # A sample understates its tails, so a positive estimate is as skewed as a gamma.
            centre = np.maximum(centre, self._bounds[0] + stderr)
            with np.errstate(all="ignore"):
                skewness = np.fmax(skewness, 2 * stderr / (centre - self._bounds[0]))
        return known._replace(centre=centre, skewness=skewness)

    def _carried(self, limits: Floats) -> Floats:
        """From the innermost part's limits to θ's."""
        unknown = self._sampling.freedom == 0
        limits = _within(limits, self._bounds, unknown)
        if self._statistic.cuts:
            limits = np.where(self._open_ends, self._bounds, limits)
        for func, bounds in self._functions:
            values = [func(each) for each in _path(limits, self._sampling.centre)]
            limits = _within(_image(np.array(values, np.float64), bounds), bounds, unknown)
        limits[np.isnan(self.value)] = np.nan
        if (trend := self._trend) and trend.heaps is None:
            return trend.restored(limits)
        if trend and not self._quantile:
            return holding(limits, *trend.restored(limits, self._sampling.centre).T)
        return limits

    def _from_levels(self, term: CutTerm, levels: Floats) -> Floats:
        """From a quantile's limits for its level to θ's."""
        limits, trend = values_at(self._request, term, levels), self._trend
        if trend and trend.heaps is not None:
            smooth = trend.restored(values_at(trend.request, term, levels))
            limits = holding(limits, *trend.on_heaps(smooth).T)
        return self._carried(limits)

    def _along_parts(self, steps: Floats) -> Floats:
        """θ's limits under `combine`: its parts move along their regression on its linear
        approximation, until that has moved by these steps.
        """
        path = steps[:, 0] + _PATH * (steps[:, 1] - steps[:, 0])
        values = self._unbiased.step.along_influence(path)
        if self._is_plain.any():
            values = np.where(self._is_plain, self._plain.step.along_influence(path), values)
        return self._carried(_image(values, self._bounds))

    @property
    def _influences(self) -> list[tuple[Influence, Flags]]:
        """Each kind of weights, with the queries whose limits use it.

        Queries of different kinds count as independent, which can only widen a band.
        """
        return [(self._unbiased, ~self._is_plain), (self._plain, self._is_plain)]

    def _correlation(self, queries: Indices) -> Floats:
        correlation = np.zeros((len(queries), len(queries)))
        for influence, uses in self._influences:
            own = uses[queries]
            if own.any() and len(self.value) <= MOST_QUERIES:
                covariance = influence.covariance()[np.ix_(queries[own], queries[own])]
                correlation[np.ix_(own, own)] = covariance
            elif own.any():
                correlation[np.ix_(own, own)] = influence.select(queries[own]).covariance()
        return _standardised(correlation)


def _sampling_of(influence: Influence, events: Events | None) -> _Sampling:
    step, statistic = influence.step, influence.request.statistic
    (squares, cubes, fourths), overlap = influence.powers, influence.overlap
    factors = np.maximum(influence.factors, 1)
    information = step.information().clip(0, 1)
    rows = step.n_effective * information
    # With no more rows than g takes, no weight changes the estimate.
    spare = np.where(rows > statistic.order * (1 + 1e-9), rows - statistic.order, 0)
    with np.errstate(all="ignore"):
        bias_factor = np.minimum(spare / rows, overlap.variance_bias_factor * influence.centring)
        if statistic.binary_columns:
            # The rarer class is the share p of the rows, where 2·p·(1 − p) of the pairs inform.
            rarer = step.n_effective * (1 - np.sqrt((1 - 2 * information).clip(min=0))) / 2
            rows, spare = rarer, np.minimum(spare, rarer - 1)
        count = np.minimum(step.n_effective, overlap.count)
        if is_serial := influence.serial != UNCORRELATED:
            # The first-order bias of an AR(1)'s long-run variance in a short, centred window.
            bias_factor /= 1 + (factors - 1) / (2 * count)
        least = least_error(influence.request, events, step.n_effective)
        squares = np.maximum(squares, np.square(least))
        kurtosis = np.nan_to_num(count * fourths / squares**2, posinf=0)
        skewness = np.nan_to_num(cubes / squares**1.5, posinf=0, neginf=0)
        stderr = np.maximum(np.sqrt(influence.variance / np.minimum(bias_factor, 1)), least)
    of_squares = (factors + 1 / factors) / 2  # the variance factor of an AR(1)'s squares
    freedom = np.minimum(satterthwaite(count / of_squares, kurtosis), influence.freedom)
    freedom = np.minimum(freedom, np.minimum(spare, overlap.freedom) / of_squares)
    # The spectrum comes from the whole series, so a short window keeps some degrees of freedom.
    freedom = freedom.clip(min=LEAST_FREEDOM_OF_ROWS if is_serial else 1)
    freedom = np.where(bias_factor > 0, freedom, 0)
    skewness = np.clip(skewness * np.sqrt(factors), -1, 1)
    return _Sampling(step.value, stderr, skewness, freedom, rows / factors)


def _carried_part(statistic: Statistic) -> Statistic | None:
    """The one part of a user's function, or of a positive one such as a root, if it has one."""
    part, *others = statistic.parts
    is_carried = not statistic.analytic or statistic.link == "log"
    return part if is_carried and not others and isinstance(part, Statistic) else None


def _path(limits: Floats, centre: Floats) -> Floats:
    """Points along each interval. An endless one has only its ends and its centre."""
    low, high = limits.T
    inner = np.where(np.isfinite(high - low), low + _PATH[1:-1] * (high - low), centre)
    return np.vstack([low, inner, high])


def _image(values: Floats, bounds: Bounds) -> Floats:
    """The range of a function, from its (steps, N) values along each interval.

    Where an interval leaves the function's domain, the range runs on to the bound it was nearing.
    """
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    undefined = np.isnan(values)
    last = np.zeros_like(undefined)
    last[1:] |= undefined[:-1]
    last[:-1] |= undefined[1:]
    low = np.where((last & (values == low)).any(axis=0), bounds[0], low)
    high = np.where((last & (values == high)).any(axis=0), bounds[1], high)
    return np.column_stack([low, high])


def _within(limits: Floats, bounds: Bounds, unknown: Flags) -> Floats:
    limits[unknown | np.isnan(limits).any(axis=1)] = bounds
    return np.asarray(limits.clip(*bounds))


def _some(queries: Indices, generator: np.random.Generator) -> Indices:
    if len(queries) <= MOST_QUERIES:
        return queries
    return generator.choice(queries, MOST_QUERIES, replace=False)


def _standardised(covariance: Floats) -> Floats:
    """The correlations. An estimate that shows no noise counts as independent of the rest."""
    deviation = np.sqrt(covariance.diagonal().clip(min=0))
    with np.errstate(all="ignore"):
        correlation: Floats = covariance / deviation / deviation[:, None]
    correlation[~np.isfinite(correlation)] = 0
    np.fill_diagonal(correlation, 1)
    return correlation
