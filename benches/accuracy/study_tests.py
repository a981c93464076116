"""The regression's constancy test and intervals under each kind of dependence."""

import warnings

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import ndtr
from study import covers, percent, print_table, replicate

import condustat as cs

REPLICATIONS = 500
RHO = 0.5
FUNCTIONALS = "mean", "variance", "gini_mean_difference", "kendall_tau", "correlation"


def mixed(noise):
    return noise @ np.array([[1, RHO], [0, np.sqrt(1 - RHO**2)]])


def independent(rng, n):
    return rng.random(n), mixed(rng.normal(size=(n, 2))), None


def rounded(cuts):
    def draw(rng, n):
        z, y, _ = independent(rng, n)
        return z, np.digitize(y, cuts).astype(float), None

    return draw


def clustered(rng, count):
    """Clusters of geometric sizes that share z, and 30% of the variance of their noise."""
    groups = np.repeat(np.arange(count), rng.geometric(1 / 25, count))
    noise = 0.3**0.5 * rng.normal(size=(count, 2))[groups]
    noise += 0.7**0.5 * rng.normal(size=(len(groups), 2))
    return rng.random(count)[groups], mixed(noise), groups


def autoregressive(rng, n):
    noise = lfilter([np.sqrt(1 - 0.7**2)], [1, -0.7], rng.normal(size=(n + 50, 2)), axis=0)
    return pd.date_range("2010", periods=n), mixed(noise[50:]), None


def garch(rng, n):
    """GARCH(1, 1) with α = 0.1 and β = 0.8 in each column."""
    y, variance = mixed(rng.normal(size=(n + 100, 2))), np.ones(2)
    for row in y:
        row *= np.sqrt(variance)
        variance = 0.1 + 0.1 * row**2 + 0.8 * variance
    return pd.date_range("2010", periods=n), y[100:], None


SETTINGS = {
    "Independent rows, 1,000": (independent, 1000),
    "Binary y, 16% ones": (rounded([1]), 1000),
    "Five tied levels": (rounded([-1.5, -0.5, 0.5, 1.5]), 1000),
    "40 unequal clusters": (clustered, 40),
    "10 unequal clusters": (clustered, 10),
    "AR(0.7), 2,500 rows": (autoregressive, 2500),
    "AR(0.7), 500 rows": (autoregressive, 500),
    "GARCH, 2,500 rows": (garch, 2500),
    "GARCH, 500 rows": (garch, 500),
}


def columns(functional, y):
    return y if functional in FUNCTIONALS[3:] else y[:, 0]


def truths(draw, size):
    """From 400,000 rows, in which θ is the same everywhere."""
    rng = np.random.default_rng(0)
    y = (
        (independent if draw in (clustered, autoregressive) else draw)(rng, 400_000)[1]
        if draw is not garch
        else np.vstack([garch(rng, 50_000)[1] for _ in range(8)])
    )
    z = np.zeros(len(y))
    return {f: cs.estimate(f, z, columns(f, y), [0], bandwidth=1).value[0] for f in FUNCTIONALS}


def size_and_coverage(name, replications, functionals=FUNCTIONALS):
    draw, size = SETTINGS[name]
    truth = truths(draw, size)

    def trial(rng):
        z, y, groups = draw(rng, size)
        at, results = z.sort_values() if hasattr(z, "sort_values") else np.sort(z), {}
        at = at[np.linspace(0, len(at) - 1, 11).astype(int)]
        for f in functionals:
            model = cs.UStatRegression(f, lam=0).fit(z, columns(f, y), groups=groups)
            covered = covers(model.predict_interval(at), truth[f]).mean()
            results[f] = model.wald_test().pvalue < 0.05, covered
        return results

    runs = replicate(trial, ("size", name), replications)
    cells = {f"`{f}`": " / ".join(map(percent, each.mean(axis=0))) for f, each in runs.items()}
    return {"Data": name} | cells


def power(functional, replications, n=1000):
    """Against a straight trend, beside the test of the slope in the true model."""

    def trial(rng):
        z, (a, b) = rng.random(n), rng.normal(size=(2, n))
        rho = np.sin(np.pi / 2 * (0.22 + 0.17 * z))
        y = {
            "mean": a + 0.28 * z,
            "variance": a * np.exp(0.2 * z),
            "kendall_tau": np.c_[a, rho * a + np.sqrt(1 - rho**2) * b],
            "auc": np.c_[a + (ndtr(b) < 0.4) * (0.6 + 0.65 * z), ndtr(b) < 0.4],
        }[functional]
        line = cs.UStatRegression(functional, basis=cs.basis.Polynomial(1), lam=0).fit(z, y)
        default = cs.UStatRegression(functional, lam=0).fit(z, y)
        return {"test": default.wald_test().pvalue < 0.05, "slope": ~covers(line.conf_int(), 0)}

    rates = {k: v.mean() for k, v in replicate(trial, ("power", functional), replications).items()}
    return {
        "Functional": f"`{functional}`",
        "Constancy test": percent(rates["test"]),
        "Slope's test": percent(rates["slope"]),
        "Ratio": percent(rates["test"] / rates["slope"]),
    }


def main(scale):
    rates = scale * REPLICATIONS
    with warnings.catch_warnings(action="ignore", category=cs.CondustatWarning):
        print_table("Size / coverage", (size_and_coverage(name, rates) for name in SETTINGS))
        names = "mean", "variance", "kendall_tau", "auc"
        print_table("Power", (power(name, rates) for name in names))
