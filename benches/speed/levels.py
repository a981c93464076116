"""Fits with an intercept for each of many levels, against pyfixest."""

from functools import partial

import numpy as np
import pandas as pd
from measure import best_time, best_times, profile
from table import Case, check, faster, memory, relative
from threadpoolctl import threadpool_limits

import condustat as cs

TERMS = "x0 + x1 + x2 + x3 + x4 | firm"


def panel(n_rows):
    """Twenty rows a firm, in no order. The firms move every covariate, y's mean and its spread."""
    rng = np.random.default_rng(0)
    firm = rng.integers(n_rows // 20, size=n_rows)
    own = rng.normal(size=n_rows // 20)[firm]
    data = pd.DataFrame({f"x{j}": rng.normal(size=n_rows) + own / 2 for j in range(5)})
    noise = rng.normal(size=n_rows) * np.exp(0.15 * (own + data.x0))
    return data.assign(firm=firm, y=2 * own + data.x0 + data.x1 / 2 + noise)


def fit(functional, data):
    return cs.regress(functional, f"y ~ {TERMS}", data, progress=False)


def _against(ours, theirs):
    """The peer gets the better of all BLAS threads and one."""

    def on_one_thread():
        with threadpool_limits(1, "blas"):
            theirs()

    seconds, *peers = best_times(ours, theirs, on_one_thread)
    return seconds, min(peers)


def variance():
    import pyfixest

    def in_two_steps():
        residuals = pyfixest.feols(f"y ~ {TERMS}", data, fixef_rm="none").resid()
        return pyfixest.fepois(f"r ~ {TERMS}", data.assign(r=residuals**2), vcov="hetero")

    data, tenth = panel(10**6), panel(10**5)
    fit("variance", tenth)
    _, peak, found = profile(partial(fit, "variance", data))
    check(found.coef_, [0.3, 0, 0, 0, 0], 0.01)
    ours, theirs = _against(partial(fit, "variance", data), in_two_steps)
    less = best_time(partial(fit, "variance", tenth))
    growth = relative(ours, "a tenth", less, most=15, aspect="growth")
    return [faster(ours, "pyfixest", theirs), memory(peak, 600e6), growth]


def mean():
    import pyfixest

    data = panel(10**6)
    theirs = partial(pyfixest.feols, f"y ~ {TERMS}", data, vcov="hetero", fixef_rm="none")
    check(fit("mean", data).coef_, theirs().coef().to_numpy(), 1e-8)
    ours, peer = _against(partial(fit, "mean", data), theirs)
    return [faster(ours, "pyfixest", peer)]


CASES = [Case("fit variance 1e6 levels=50000", variance), Case("fit mean 1e6 levels=50000", mean)]
