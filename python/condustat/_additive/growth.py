"""A model grows for as long as its residuals show more detail."""

import itertools
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.special import chdtrc, fdtrc

from condustat._additive.axes import NumberAxis
from condustat._additive.frame import ModelFrame
from condustat._additive.plan import (
    MOST_COLUMNS,
    MOST_IN_PRODUCT,
    Pair,
    Plan,
    Smooth,
    by_degree,
    columns_of,
)
from condustat._additive.solve import AdditiveFit
from condustat._inference.sandwich import RowScores
from condustat._sums.regressors import Factor, Regressors, block_diagonal
from condustat._types import Floats

# The chance that noise alone adds a product. Needless knots would widen every interval, so for
# them it is 1/n.
_LEVEL = 0.05
# A monthly season needs a knot for each quarter.
_ROWS_PER_KNOT = 3
# With more categories, a slope and a bend for each wouldn't fit in a product.
_MOST_CONTRASTS = MOST_IN_PRODUCT // 2
# The degrees of screened products. In the last, a slope or a contrast follows a detailed curve.
_STRAIGHT, _CURVED, _DETAILED = 2, 4, 8
_MOST_SMOOTH_PRODUCTS = 3
# A smaller variance may have underflowed in single precision.
_LEAST_SINGLE = 1e-30


def richer_plan(fit: AdditiveFit, frame: ModelFrame, factors: Mapping[int, float]) -> Plan:
    """The fit's own plan, unless its residuals call for more knots or products."""
    plan = fit.plan
    intervals = _finer_knots(plan, fit.rows, frame)
    crowded = {smooth.key for smooth in _crowded(plan, fit)}
    for j in _spare_doublings(plan, fit.rows, frame):
        # If a spline uses over half of its degrees of freedom, double its knots. A spline in time
        # is exempt, since autocorrelated errors have the same effect.
        if (j,) in crowded and j != frame.dependence.clock:
            intervals[j] = max(intervals[j], 2 * plan.intervals[j])
    degrees = _richer_products(plan, fit, frame, factors)
    if (intervals, degrees) == (plan.intervals, plan.degrees):
        return plan
    return replace(plan, intervals=intervals, degrees=degrees)


def _spare_doublings(plan: Plan, rows: RowScores, frame: ModelFrame) -> dict[int, int]:
    """How often each spline's knots can double, for those that can."""
    splines = [j for j in plan.intervals if isinstance(plan.axes[j], NumberAxis)]
    n_rows, spare = np.count_nonzero(rows.weights) / max(len(splines), 1), {}
    for j in splines:
        axis, count = plan.axes[j], plan.intervals[j]
        most = min(MOST_COLUMNS, min(n_rows, frame.effective_units(j, axis)) / _ROWS_PER_KNOT)
        if 2 * count <= most and axis.n_values > count + 1:
            spare[j] = int(np.log2(most / count))
    return spare


def _finer_knots(plan: Plan, rows: RowScores, frame: ModelFrame) -> dict[int, int]:
    """Haar's contrasts of the residuals, at each scale up to the knots', show what is missed."""
    intervals, squares = dict(plan.intervals), np.square(rows.values)
    for j, n_scales in _spare_doublings(plan, rows, frame).items():
        functions = plan.axes[j].shapes(intervals[j]).functions
        places = frame.factor(functions)
        size = places.size << n_scales
        bins = Regressors(
            [[Factor(places.values * (1 << n_scales), size)]],
            np.empty((0, 0)),
            rows.regressors.n_jobs,
        )
        sums = np.array([bins.raw.sums(each) for each in (rows.values, squares, rows.weights)])
        excesses = {}
        # The last contrasts are between intervals: a wave that is 0 at each knot escapes the rest.
        for scale in range(n_scales, -1, -1):
            halves = np.pad(sums, ((0, 0), (0, sums.shape[1] % 2))) if not scale else sums
            score, square, weight = halves.reshape(3, -1, 2)
            sums = halves[:, ::2] + halves[:, 1::2]
            other = weight[:, ::-1] / np.maximum(sums[2], 1e-300)[:, None]
            contrast, variance = np.diff(score * other)[:, 0], (square * other**2).sum(axis=1)
            ratios = contrast[variance > 0] ** 2 / variance[variance > 0]
            df, factor, freedom = len(ratios), 1.0, 1e9
            if not df or not _is_significant(ratios, freedom, len(squares)):
                continue
            if (dependence := frame.dependence).is_correlated:
                # A finer curve in time leaves fewer cosines to the noise.
                terms = (2 * df, plan.intervals[j]) if j == dependence.clock else ()
                factors = dependence.variance_factors(rows.values, *terms)
                # The contrasts take signs that alternate at every rate, as random ones would.
                stripes = (places.values * 2**scale).astype(np.intp)
                signs = np.square(stripes // 2 - (len(score) - 1) / 2) / len(score)
                shares = dependence.shares_of_stripes(stripes + signs.astype(np.intp))
                factor, freedom = factors.along(shares), factors.freedom(shares)
            if _is_significant(ratios / factor, freedom, len(squares)):
                excesses[max(scale, 1)] = (ratios.sum() / factor - df) / np.sqrt(df)
        intervals[j] <<= max(excesses, key=excesses.__getitem__, default=0)
    return intervals


def _is_significant(squares: Floats, freedom: float, n_rows: int) -> bool:
    """What a spline misses may be spread out, or lie in one place."""
    count = len(squares)
    pvalues = fdtrc(count, freedom, squares.mean()), count * fdtrc(1, freedom, squares.max())
    return bool(min(pvalues) < 1 / n_rows)


def _crowded(plan: Plan, fit: AdditiveFit) -> list[Smooth]:
    """The curved terms that use over half of their columns' degrees of freedom."""
    return [
        smooth
        for smooth, own in columns_of(plan, len(fit.coef))
        if smooth.block.max() > 0 and fit.freedom[own].mean() > 0.5
    ]


def _richer_products(
    plan: Plan, fit: AdditiveFit, frame: ModelFrame, factors: Mapping[int, float]
) -> dict[Pair, int]:
    """A crowded product gets twice as many columns, if there is room, and screening adds others."""
    degrees = dict(plan.degrees)
    for smooth in (each for each in _crowded(plan, fit) if len(each.key) == 2):
        pair = smooth.key[0], smooth.key[1]
        richer = replace(plan, intervals={}, degrees={pair: round(degrees[pair] * 2**0.5)})
        if len(richer.smooths[0].penalty) > len(smooth.penalty):
            degrees |= richer.degrees
    if plan.screens:
        found = _screen(plan, fit.rows, frame, factors)
        straight = [each for each in found if each[1] == _STRAIGHT]
        curved = [each for each in found if each[1] > _STRAIGHT]
        # A smooth product costs four times as much, so only the strongest get one.
        room = _MOST_SMOOTH_PRODUCTS - sum(degree > _STRAIGHT for degree in degrees.values())
        curved = [each for each in curved if room > 0 or degrees.get(each[0], 0) > _STRAIGHT]
        degrees |= straight[: max(len(plan.intervals) - len(degrees), 0)] + curved[:1]
    return degrees


def _screen(
    plan: Plan, rows: RowScores, frame: ModelFrame, variance_factors: Mapping[int, float]
) -> list[tuple[Pair, int]]:
    """The products that the residuals call for, each with its degree; the most significant first.

    Score tests at Bonferroni's level try products of the covariates' trends and curves.
    """
    shapes = {j: plan.axes[j].shapes(count) for j, count in plan.intervals.items()}
    shapes = {j: each for j, each in shapes.items() if each.trends.shape[1] <= _MOST_CONTRASTS}
    if len(shapes) < 2:
        return []
    graded = {j: by_degree(each) for j, each in shapes.items()}
    tried = {j: each[:, degrees < _DETAILED] for j, (each, degrees) in graded.items()}
    degrees = np.concatenate([each[each < _DETAILED] for _, each in graded.values()])
    blocks = [[frame.factor(each.functions)] for each in shapes.values()]
    raw = Regressors(blocks, np.empty((0, 0)), rows.regressors.n_jobs).raw
    transform, values = (
        block_diagonal([*tried.values()]),
        rows.values / (np.abs(rows.values).max() or 1.0),
    )
    ratios = np.zeros((len(degrees), len(degrees)))
    # A trend is tried with every shape, and a bend with the other bends.
    for degree, others in (1, np.arange(len(degrees))), (2, np.flatnonzero(degrees == 2)):
        if chosen := np.flatnonzero(degrees[others] == degree).tolist():
            scores, variances = raw.product_scores(transform[:, others], chosen, values)
            ratios[np.ix_(others, others[chosen])] = scores**2 / variances.clip(min=_LEAST_SINGLE)
    ratios = np.maximum(ratios, ratios.T)
    inflations = np.array([variance_factors[j] for j in tried])
    firsts = np.cumsum([0, *(each.shape[1] for each in tried.values())])[:-1]
    least, most = np.minimum.outer(degrees, degrees), np.maximum.outer(degrees, degrees)
    tests = {_STRAIGHT: most == 1, _CURVED: most == 2, _DETAILED: (least == 1) & (most > 2)}
    keys, pvalues = [], []
    pairs = [*itertools.combinations(tried, 2)]
    upper = np.triu_indices(len(tried), 1)  # in the order of the pairs
    present = np.array([plan.degrees.get(pair, 0) for pair in pairs])
    for degree, tested in tests.items():
        by_column = np.add.reduceat([tested, ratios * tested], firsts, axis=2)
        counts, totals = np.add.reduceat(by_column, firsts, axis=1)[:, *upper]
        lacking = np.flatnonzero((counts > 0) & (present < degree))
        totals /= np.minimum.outer(inflations, inflations)[upper]
        keys += [(pairs[k], degree) for k in lacking.tolist()]
        pvalues.append(chdtrc(counts[lacking], totals[lacking]))
    joined = np.concatenate(pvalues)
    passed = np.flatnonzero(joined * len(joined) < _LEVEL)
    return [keys[k] for k in passed[np.argsort(joined[passed], kind="stable")]]
