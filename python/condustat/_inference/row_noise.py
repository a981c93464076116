"""A fit's `Noise`: the sandwich of its row scores, and what its degrees of freedom need."""

from dataclasses import replace

import numpy as np

from condustat._inference.freedom import LEAST_FREEDOM_OF_ROWS
from condustat._inference.loadings import Loadings
from condustat._inference.noise import Noise
from condustat._inference.sandwich import RowScores, Sandwich
from condustat._inference.units import Units
from condustat._types import Codes, Floats

# With this many degrees of freedom, Student's quantile is within 0.6% of the normal one.
_PLENTY = 200


def row_noise(
    rows: RowScores, gram: Floats, bread: Floats, widest: Floats, units: Units, are_alike: bool
) -> Noise:
    """`bread` belongs to the fit that gave the scores, and `widest` to the least penalised one.

    Units that `are_alike`, as times are, may take their variance from the others.
    """
    working, rows = bread, rows.before_centring(units)
    if rows.exact is not None and units.labels is not None:
        # Only with the rows' own Gram matrix does a cluster that decides a term have leverage 1.
        own = np.linalg.inv(bread) - gram + rows.regressors.gram(rows.weights)
        working = np.asarray(np.linalg.pinv(own, 1e-12, hermitian=True), np.float64)
    sandwich = Sandwich(rows, working, units)
    reported, robust, unknown = sandwich.covariances()
    is_working = rows.sample_weight is None and rows.exact is None
    pooled = sandwich.dispersion * (gram if is_working else rows.regressors.gram(rows.variances))
    squares = np.square(rows.values)
    squares /= sandwich.dispersion or 1.0
    # A row counts by its weight, so that one with hardly any can't decide the kurtosis.
    kurtosis = max(float(squares @ squares / (rows.variances @ rows.variances)), 1.0)
    leverages = sandwich.leverages if widest is working else rows.leverages(widest)
    spent = float(np.vdot(bread, gram) / np.vdot(widest, gram))
    shared, loadings = 0.0, None
    # A sample weight enters a row's variance twice, and its leverage only once.
    shares = leverages if rows.sample_weight is None else leverages * rows.sample_weight
    shares = shares if units.labels is None else np.bincount(units.labels, shares).astype(float)
    if shares.max() * max(kurtosis - 1, 2) >= 2 / _PLENTY:
        if units.labels is not None:
            shared = _random_effect_variance(rows, units.labels, sandwich.leverages)
            totals = replace(rows, values=rows.weights).squares(units)
            pooled += shared * (totals - rows.regressors.gram(np.square(rows.weights)))
        ratio = shared / (sandwich.dispersion or 1.0)
        loadings = Loadings.of(rows, shares, widest, units, ratio)
    if are_alike and units.labels is not None:  # A term for one time has no residual variance.
        scores = np.bincount(units.labels, rows.values)
        borrowed = unknown.T @ unknown * (scores @ scores / rows.weights.sum())
        reported, robust, unknown = reported + borrowed, robust + borrowed, unknown[:0]
    least = LEAST_FREEDOM_OF_ROWS if are_alike or units.labels is None else 1
    counts = units.size, units.freedom, least
    return Noise(reported, robust, pooled, kurtosis, loadings, *counts, unknown, gram, spent)


def _random_effect_variance(rows: RowScores, labels: Codes, leverages: Floats) -> float:
    """The variance of a cluster's random effect: the mean product of two residuals in a cluster.
    A cluster's weight is bounded, so that a few huge ones don't dominate.
    """
    places = labels.astype(np.intp)
    scores, squares, weights, own, leverage = (
        np.bincount(places, each).astype(np.float64)
        for each in (rows.values, rows.values**2, rows.weights, rows.weights**2, leverages)
    )
    pairs = (weights**2 - own) / np.maximum(weights**2, 1e-300)
    products = (scores**2 - squares) / np.maximum(weights**2, 1e-300)
    room = pairs @ (1 - leverage).clip(min=0)
    return float(max(products.sum() / room, 0)) if room > 1e-6 else 0.0
