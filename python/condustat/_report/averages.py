"""Means of a fitted θ over some rows, with errors by the delta method."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from condustat._additive.term import chunks
from condustat._checks import probability
from condustat._inference.uncertainty import holding
from condustat._lazy import lazy
from condustat._regression.fitted import UNMEASURED, Fitted
from condustat._regression.levels import ByLevel
from condustat._report.profiles import stratified_rows
from condustat._report.steps import Steps
from condustat._types import Columns, Flags, Floats, Indices
from condustat._warnings import warn

# Values use all the rows. A gradient from m of them adds about r / m to a variance, for r terms.
_GRADIENT_ROWS = 1 << 13
# Grouping the index in so many bins moves a mean by its curvature times 1e-9 of its range squared.
_BINS = 1 << 13
# A budget: the values of terms to hold at a time.
_MOST_ENTRIES = 1 << 21
# Of the size of the index, for central differences.
_NUDGE = 1e-4


class Linearised(NamedTuple):
    """N quantities, and their (N, 1 + r) derivatives by the intercept and the coefficients."""

    value: Floats
    gradient: Floats
    by_level: ByLevel
    baseline: float | None = None  # if set, each is a value of θ less this known number
    means: "Linearised | None" = None  # if set, each is one of these values of θ less the first

    def inference(self, fitted: Fitted, confidence_level: float) -> tuple[Floats, Floats]:
        """Standard errors, and limits that hold the values.

        Both belong to the fit with no Lasso and little smoothing, which has little bias. A value of
        θ gets its limits on the link's scale, to keep them in range.
        """
        solved, link = fitted.solved, fitted.solved.link
        features, unknown, shift = self._by_parameters(fitted)
        combinations = features @ solved.reference.bread
        stderr = fitted.stderr(combinations, self.by_level)
        if np.isinf(stderr[~unknown]).any():
            warn(UNMEASURED)
        centre = self.value + shift + features @ solved.reference.parameters
        alpha = 1 - probability("confidence_level", confidence_level)
        limits = fitted.on_link(centre, combinations, self.by_level).interval(alpha)
        stderr[unknown], limits[unknown] = np.inf, (-np.inf, np.inf)
        if (baseline := self.baseline) is not None:
            theta = self.value + baseline
            inside = (link.domain[0] < theta) & (theta < link.domain[1])
            theta, slope = theta[inside], link.slope(theta[inside])
            index = link(theta) + (shift + features @ solved.fit.parameters)[inside] * slope
            by_level = _scaled(None if self.by_level is None else self.by_level[inside], slope)
            own = features[inside] * slope[:, None], unknown[inside], by_level
            limits[inside] = fitted.uncertainty(theta, index, *own).interval(alpha) - baseline
            limits = limits.clip(*np.subtract(fitted.bounds, baseline))
        elif self.means is not None:
            most = fitted.bounds[1] - fitted.bounds[0]
            limits = holding(limits, *self.means._contrasts(fitted, alpha).T)
            limits = limits.clip(-most, most)
        return stderr, holding(limits, self.value)

    def _by_parameters(self, fitted: Fitted) -> tuple[Floats, Flags, Floats]:
        """Derivatives by the parameters, which are unknown, and the change to parameters of 0."""
        level = self.gradient[:, 0]
        shift = level * fitted.model.offset - self.gradient @ fitted.coefficients
        if self.by_level is not None:
            shift += self.by_level @ (
                fitted.reference_levels.own.estimates - fitted.level_estimates
            )
        return *fitted.model.by_parameters(level, self.gradient[:, 1:]), shift

    @np.errstate(all="ignore")
    def _contrasts(self, fitted: Fitted, alpha: float) -> Floats:
        """Limits for each value of θ less the first, from their difference on the link's scale.

        The delta method takes a value near the link's edge for certain. Here the two move along
        their regression on the difference, so the limits agree with a test.
        """
        solved, link = fitted.solved, fitted.solved.link
        features, _, shift = self._by_parameters(fitted)
        theta = self.value.clip(*np.nextafter(link.domain, link.domain[::-1]))
        slope = link.slope(theta)
        index = link(theta) + (shift + features @ solved.reference.parameters) * slope
        combinations = (features * slope[:, None]) @ solved.reference.bread
        first, apart = combinations[0], combinations[1:] - combinations[0]
        by_level = _scaled(self.by_level, slope)
        steps = fitted.on_link(
            np.zeros(len(apart)), apart, levels := less_first(by_level)
        ).interval(alpha)
        pulls = apart @ solved.noise.robust
        covariance, variance = pulls @ first, np.einsum("ij,ij->i", pulls, apart)
        if by_level is not None and levels is not None:
            own = fitted.reference_levels
            covariance += levels @ (own.variances * by_level[[0]].toarray()[0])
            variance += levels.power(2) @ own.variances
        share = (covariance / variance)[:, None]
        ends = index[1:, None] + (1 + share) * steps, index[0] + share * steps
        limits = np.subtract(*(link.inverse(each.ravel()) for each in ends)).reshape(-1, 2)
        return np.where(np.isnan(limits), (theta[1:] - theta[0])[:, None], limits)


@dataclass(frozen=True)
class Averages:
    """`columns` holds the rows, as `Fitted.columns` gives them. The `weights` sum to 1.

    Rows that `are_profiles` stand for the data, with all the levels of an eliminated category.
    """

    fitted: Fitted
    columns: Columns
    weights: Floats
    are_profiles: bool = False

    def mean(self) -> Linearised:
        value = self.weights @ self.fitted.theta(self._index)
        gradient = self._sums(self._rates)[None]
        return Linearised(np.array([value]), gradient, self._by_level(gradient), baseline=0.0)

    def slope(self, position: int) -> Linearised:
        """The mean derivative by one variable. It raises `Undefined` if a row has none."""
        fitted, model, few = self.fitted, self.fitted.model, self._subsample
        own, coef = model.involving([position]), fitted.coefficients[1:]
        steps = Steps.along(fitted, position, few.columns[position])
        totals = np.zeros(len(own))
        for rows, part in chunks(self.columns):
            below, above, widths = steps.around(part)
            rates = self._rates[rows] / widths
            totals[own] += model.terms.sums(above, rates, own) - model.terms.sums(below, rates, own)
        # Every coefficient also moves the slope of the link's inverse.
        if few is not self:
            below, above, widths = steps.around(few.columns)
        slopes = model.terms.combine(above, coef * own) - model.terms.combine(below, coef * own)
        nudge = _NUDGE * (float(np.abs(few._index).mean()) or 1.0)
        curvatures = (few._rate(few._index + nudge) - few._rate(few._index - nudge)) / (2 * nudge)
        gradient = few._sums(few.weights * curvatures * slopes / widths)
        gradient[1:] += steps.without_rounding(totals)
        return Linearised(np.array([totals @ coef]), gradient[None], self._by_level(gradient[None]))

    def at(self, settings: Mapping[int, Floats]) -> Linearised:
        """The means with some variables set to each of N values in turn, in every row."""
        fitted, model, few = self.fitted, self.fitted.model, self._subsample
        if fitted.is_ambiguous and few is not self:  # Any one row may be out of the design's reach.
            parts = chunks(self.columns, _GRADIENT_ROWS)
            shares = (Averages(fitted, columns, self.weights[rows]) for rows, columns in parts)
            values, gradients, *_ = zip(*(each.at(settings) for each in shares), strict=True)
            gradient = np.sum(gradients, axis=0)
            return Linearised(
                np.sum(values, axis=0), gradient, self._by_level(gradient, settings), baseline=0.0
            )
        coef, count = fitted.coefficients[1:], len(next(iter(settings.values())))
        own = model.involving(settings)
        mixed = own & model.involving(set(range(len(self.columns))) - set(settings))
        pure = own & ~mixed
        alone = model.terms.some(
            _with([np.full(count, c[0]) for c in self.columns], settings), pure
        )
        shifts, size = alone @ coef[pure], len(few.weights)
        others = model.terms.some(few.columns, ~own)
        rest = others @ coef[~own] + fitted.coefficients[0]
        levels, codes = model.intercepts, self._levels_set(settings)
        if codes is not None:
            shifts += fitted.level_shifts[codes]
        elif levels is not None:
            rest += fitted.level_shifts[levels.codes(few.columns)]
        value, gradient = np.empty(count), np.empty((count, 1 + len(coef)))
        step = max(_MOST_ENTRIES // (size * (1 + int(mixed.sum()))), 1)
        for start in range(0, count, step):
            part = slice(start, start + step)
            index, crossed = shifts[part, None] + rest, np.empty((len(shifts[part]), size, 0))
            if mixed.any():
                tiled = [np.tile(column, len(index)) for column in few.columns]
                moved = _with(tiled, {j: each[part].repeat(size) for j, each in settings.items()})
                crossed = model.terms.some(moved, mixed).reshape(len(index), size, -1)
                index += crossed @ coef[mixed]
            rates = few._rate(index.ravel()).reshape(index.shape) * few.weights
            value[part] = fitted.theta(index.ravel()).reshape(index.shape) @ few.weights
            gradient[part, 0], terms = rates.sum(axis=1), gradient[part, 1:]
            terms[:, ~own], terms[:, mixed] = rates @ others, (rates[:, None] @ crossed)[:, 0]
            terms[:, pure] = gradient[part, :1] * alone[part]
            if levels is not None and codes is not None:
                terms -= gradient[part, :1] * levels.means[codes[part]]
            elif levels is not None:
                terms -= rates @ levels.means[levels.codes(few.columns)]
        if few is not self:
            value = self._exactly_at(settings, shifts, coef * own, coef * mixed)
        return Linearised(value, gradient, self._by_level(gradient, settings), baseline=0.0)

    def _levels_set(self, settings: Mapping[int, Floats]) -> Indices | None:
        """The codes that the settings give an eliminated category."""
        own = self.fitted.model.intercepts
        is_set = own is not None and own.category.position in settings
        return settings[own.category.position].astype(np.intp) if own and is_set else None

    def _by_level(self, gradient: Floats, settings: Mapping[int, Floats] | None = None) -> ByLevel:
        """The derivatives by the intercept, divided among the levels as those of the mean are."""
        if (own := self.fitted.model.intercepts) is None:
            return None
        if (codes := self._levels_set(settings or {})) is not None:
            return own.at(codes, gradient[:, 0])
        shares = csr_array(own.shares[None]) if self.are_profiles else self._level_shares
        return csr_array(gradient[:, :1]) @ shares

    @lazy
    def _level_shares(self) -> csr_array:
        own, rates = self.fitted.model.intercepts, self._rates
        assert own is not None
        places = np.zeros(len(rates), np.intp), own.codes(self.columns)
        return csr_array((rates / (rates.sum() or 1.0), places), (1, len(own.shares)))

    def _exactly_at(
        self, settings: Mapping[int, Floats], shifts: Floats, own: Floats, mixed: Floats
    ) -> Floats:
        """`own` has the coefficients of the terms that change, and `mixed` of those among them
        that change differently in each row. The others move the index by `shifts`.
        """
        model, theta, weights = self.fitted.model, self.fitted.theta, self.weights
        rest = self._index - self._combined(own)
        if model.intercepts is not None and self._levels_set(settings) is not None:
            rest -= self.fitted.level_shifts[model.intercepts.codes(self.columns)]
        if len(shifts) > 2 and not mixed.any():
            bins = ((rest - rest.min()) * (_BINS / (np.ptp(rest) or 1))).astype(np.intp)
            totals, sums = np.array([np.bincount(bins, w) for w in (weights, weights * rest)])
            weights, rest = totals[totals > 0], sums[totals > 0] / totals[totals > 0]
        value = np.zeros(len(shifts))
        for rows, part in chunks(self.columns if mixed.any() else [rest]):
            for k, shift in enumerate(shifts):
                index = rest[rows] + shift
                if mixed.any():
                    held = {j: np.full(len(index), each[k]) for j, each in settings.items()}
                    index += model.terms.combine(_with(part, held), mixed)
                value[k] += weights[rows] @ theta(index)
        return value

    @lazy
    def _subsample(self) -> "Averages":
        if len(self.weights) <= _GRADIENT_ROWS:
            return self
        rows = stratified_rows(self.weights, len(self.weights), _GRADIENT_ROWS)
        return Averages(
            self.fitted, [c[rows] for c in self.columns], np.full(len(rows), 1 / len(rows))
        )

    @lazy
    def _index(self) -> Floats:
        return np.concatenate([self.fitted.index(part) for _, part in chunks(self.columns)])

    @lazy
    def _rates(self) -> Floats:
        rates = [self._rate(index) for _, (index,) in chunks([self._index])]
        return self.weights * np.concatenate(rates)

    def _rate(self, index: Floats) -> Floats:
        """The derivative of θ by the index."""
        link = self.fitted.solved.link
        with np.errstate(all="ignore"):
            rates: Floats = 1 / link.slope(np.asarray(link.inverse(index), np.float64))
        return rates

    def _combined(self, coef: Floats) -> Floats:
        return np.concatenate(
            [self.fitted.model.terms.combine(c, coef) for _, c in chunks(self.columns)]
        )

    def _sums(self, values: Floats) -> Floats:
        model = self.fitted.model
        every, totals = np.ones(len(model.names), np.bool_), np.zeros(len(model.names))
        for rows, part in chunks(self.columns) if values.any() else ():
            totals += model.terms.sums(part, values[rows], every)
            if (own := model.intercepts) is not None:
                totals -= values[rows] @ own.means[own.codes(part)]
        return np.append(values.sum(), totals)


def less_first(by_level: ByLevel) -> ByLevel:
    return (
        None
        if by_level is None
        else by_level[1:] - by_level[np.zeros(by_level.shape[0] - 1, np.intp)]
    )


def _scaled(by_level: ByLevel, factors: Floats) -> ByLevel:
    return None if by_level is None else csr_array(by_level * factors[:, None])


def _with(columns: Columns, changes: Mapping[int, Floats]) -> Columns:
    return [changes.get(j, column) for j, column in enumerate(columns)]
