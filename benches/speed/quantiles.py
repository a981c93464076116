"""Cases of quantiles, against NumPy, statsmodels and Polars."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import statsmodels.api as sm
from measure import best_time, timed
from scipy.special import ndtri
from table import Case, check, faster

import condustat as cs

ROWS, LEVEL = 10**6, 0.9


def curve(bandwidth=0.1):
    rng, at = np.random.default_rng(0), np.linspace(0.1, 0.9, 100)
    z = rng.random(ROWS)
    y = z + rng.normal(size=ROWS)

    def by_hand():
        order = np.argsort(z)
        x, values, found = z[order], y[order], []
        for point in at:
            rows = slice(*x.searchsorted([point - bandwidth, point + bandwidth]))
            weights = 1 - np.square((x[rows] - point) / bandwidth)
            found.append(np.quantile(values[rows], LEVEL, weights=weights, method="inverted_cdf"))
        return found

    ours = partial(cs.estimate, cs.quantile(LEVEL), z, y, at, bandwidth=bandwidth)
    check(ours().value, by_hand())
    return [faster(best_time(ours), "NumPy", best_time(by_hand), least=20)]


def linear_fit():
    rng = np.random.default_rng(0)
    z, (of_level, of_scale) = rng.random((ROWS, 10)), rng.random((2, 10))
    y = z @ of_level + (1 + z @ of_scale) * rng.normal(size=ROWS)
    model = cs.UStatRegression(cs.quantile(LEVEL), basis=cs.basis.Polynomial(1), lam=0)
    model.fit(z[:1000], y[:1000])
    seconds = best_time(lambda: model.fit(z, y))
    check(np.abs(model.coef_ - of_level - ndtri(LEVEL) * of_scale).mean(), 0, 0.04)
    peer = timed(lambda: sm.QuantReg(y, sm.add_constant(z)).fit(LEVEL))[0]
    return [faster(seconds, "statsmodels", peer, least=5)]


def rolling(window):
    y = pd.Series(np.random.default_rng(0).normal(size=ROWS))
    ours = partial(cs.rolling, cs.quantile(LEVEL), y, window)
    # In these windows, the next higher row is the quantile by either definition.
    theirs = partial(pl.Series(y).rolling_quantile, LEVEL, "higher", window_size=window)
    check(ours().value[window:], theirs().to_numpy()[window:])
    return [faster(best_time(ours), "Polars", best_time(theirs), least=1)]


CASES = [
    Case("quantile 1e6", curve),
    Case("fit quantile 1e6 covariates=10", linear_fit),
    *(Case(f"rolling quantile 1e6 window={m}", partial(rolling, m)) for m in (251, 25_001)),
]
