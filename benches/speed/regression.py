"""The regression's speed and memory, beside statsmodels and SciPy.

Run `python benches/speed/regression.py` on two idle cores.
"""

import numpy as np
import pandas as pd
import statsmodels.api as sm
from measure import best_time, isolated, profile
from scipy.stats import kendalltau

import condustat as cs

N = 10**6


def controls():
    """Ten covariates that move the levels of two columns, their scales and their dependence."""
    rng = np.random.default_rng(0)
    z, noise = rng.normal(size=(N, 10)), rng.normal(size=(N, 2))
    noise[:, 1] += (0.5 + 0.1 * z[:, 0]) * noise[:, 0]
    level = z @ rng.uniform(-0.5, 0.5, size=(10, 2))
    return z, level + np.exp(0.1 * z[:, 1:3]) * noise


def variance_regression():
    z, y = controls()

    def fit():
        x = sm.add_constant(z)
        squares, family = (
            sm.OLS(y[:, 0], x).fit().resid ** 2,
            sm.families.Gamma(sm.families.links.Log()),
        )
        return sm.GLM(squares, x, family=family).fit(cov_type="HC0").bse

    return best_time(fit, budget=6)


def linear_fit(functional):
    z, y = controls()
    y = y if functional == "kendall_tau" else y[:, 0].copy()
    model = cs.UStatRegression(functional, basis=cs.basis.Polynomial(1), lam=0)
    model.fit(z[:1000], y[:1000])
    return profile(lambda: model.fit(z, y), budget=4)[:2]


def default_fit(n, dependence=None):
    data, rows = cs.datasets.dependence(n, shape="bumpy", rng=0), np.arange(n)
    z, y, arguments = data.z, data.y, {}
    if dependence == "dates":
        z, y = pd.date_range("2020", periods=n, freq="min"), y[np.argsort(z)]
    elif dependence:
        arguments = {"groups": {"groups": rows // 20}, "strata": {"strata": rows % 50}}[dependence]
    model = cs.UStatRegression("kendall_tau")
    model.fit(z[:1000], y[:1000])
    return profile(lambda: model.fit(z, y, **arguments), budget=2)[:2]


def scipy_tau():
    y = cs.datasets.dependence(N, rng=0).y
    return best_time(lambda: kendalltau(*y.T), budget=2)


def show(job, measured, comparison, target, rows=N):
    seconds, peak = measured
    memory = f"{peak / rows:.0f} B" if rows == N else ""
    print(f"| {job} | {1000 * seconds:,.0f} ms | {memory} | {comparison} | {target} |", flush=True)


def main():
    print("| Fit | Time | Memory a row | Comparison | Target |\n|---|---|---|---|---|")
    peer = isolated(variance_regression)
    for functional in "variance", "kendall_tau", "probabilistic_index":
        ours = isolated(linear_fit, functional)
        ratio = f"{peer / ours[0]:.1f}× faster than statsmodels' {peer:.1f} s"
        show(f"`{functional}`, ten covariates", ours, ratio, "≥ 2×; < 600 B")
    show("Default, 1,000 rows", isolated(default_fit, 1000), "", "< 50 ms", rows=1000)
    plain, tau = isolated(default_fit, N), isolated(scipy_tau)
    show("Default", plain, f"{plain[0] / tau:.2f} calls of `kendalltau`", "≤ 1.5")
    for kind in "groups", "strata", "dates":
        ours = isolated(default_fit, N, kind)
        show(f"Default, with {kind}", ours, f"{ours[0] / plain[0]:.2f}× the default", "≤ 1.5×")


if __name__ == "__main__":
    main()
