"""Coverage and error of `estimate` under its defaults. Run through `study.py`."""

import warnings
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter
from scipy.special import ndtr
from study import (
    ERROR_REPLICATIONS,
    LAWS,
    RATE_REPLICATIONS,
    SIMULATORS,
    covers,
    draw,
    percent,
    print_table,
    quantile_points,
    replicate,
    root_mean_square,
)

import condustat as cs

KENDALL, RANK, GINI, VARIANCE, AUC = SIMULATORS


class Case(NamedTuple):
    functional: str
    n: int
    covariate: str
    shape: str
    cluster_size: int = 1
    n_covariates: int = 1

    def design(self):
        """Return points from edge to edge; for the comparison, near and far pairs of them."""
        points = quantile_points(
            self.covariate, 21 if self.n_covariates == 1 else 5, self.n_covariates
        )
        if self.functional != RANK:
            return cs.Design.diagonal(points), [points]
        slots = [np.tile(points, 2), np.concatenate([np.roll(points, -2), np.roll(points, -10)])]
        return cs.Design.explicit(*slots), slots

    def columns(self):
        z = self.covariate + (f" × {self.n_covariates}" if self.n_covariates > 1 else "")
        n = f"{self.n:,}" + (f" in {self.cluster_size}s" if self.cluster_size > 1 else "")
        return {"Functional": f"`{self.functional}`", "n": n, "z": z, "Truth": self.shape}


COVERAGE = [
    Case(KENDALL, 500, "uniform", "oscillating"),
    Case(KENDALL, 2000, "normal", "bumpy"),
    Case(RANK, 500, "lognormal", "oscillating"),
    Case(RANK, 5000, "uniform", "linear"),
    Case(GINI, 500, "normal", "oscillating"),
    Case(GINI, 2000, "uniform", "flat"),
    Case(VARIANCE, 500, "lognormal", "linear"),
    Case(VARIANCE, 20_000, "uniform", "oscillating"),
    Case(AUC, 500, "normal", "bumpy"),
]
CLUSTERED = Case(RANK, 2000, "normal", "bumpy", 5)
ERROR = [
    Case(KENDALL, 2000, "lognormal", "linear"),
    Case(KENDALL, 20_000, "uniform", "bumpy"),
    Case(KENDALL, 2000, "uniform", "linear", n_covariates=2),
    Case(RANK, 2000, "uniform", "bumpy"),
    Case(RANK, 2000, "lognormal", "oscillating"),
    Case(GINI, 2000, "normal", "quadratic"),
    Case(GINI, 20_000, "uniform", "oscillating"),
    Case(GINI, 2000, "uniform", "linear", 5),
    Case(VARIANCE, 2000, "lognormal", "bumpy"),
    Case(VARIANCE, 20_000, "normal", "linear"),
    Case(VARIANCE, 5000, "normal", "bumpy", n_covariates=2),
    Case(AUC, 2000, "normal", "linear"),
]


def coverage(case, replications, simulator=None, truth=None, use_groups=True):
    """Return the mean and the least pointwise coverage, and the band's."""
    design, slots = case.design()

    def trial(rng):
        data = draw(case, rng, simulator)
        groups = data.groups if use_groups else None
        curve = cs.estimate(case.functional, data.z, data.y, design, groups=groups)
        theta = data.theta(case.functional, *slots) if truth is None else truth
        return {"points": covers(curve.conf_int(), theta), "band": covers(curve.conf_band(), theta)}

    runs = replicate(trial, case, replications)
    by_point = runs["points"].mean(axis=0)
    return by_point.mean(), by_point.min(), runs["band"].all(axis=1).mean()


def errors(case, replications):
    """Return the root mean squared error of the default, and of the best fixed bandwidth."""
    design, slots = case.design()
    spread = np.subtract(*LAWS[case.covariate].ppf([0.9, 0.1]))
    bandwidths = spread * np.geomspace(0.025, 2.5, 24)

    def trial(rng):
        data = draw(case, rng)
        fit = partial(cs.estimate, case.functional, data.z, data.y, design)
        theta = data.theta(case.functional, *slots)
        with warnings.catch_warnings(action="ignore", category=cs.CondustatWarning):
            fixed = [fit(bandwidth=bandwidth).value for bandwidth in bandwidths]
        return {"default": fit(groups=data.groups).value - theta, "fixed": fixed - theta}

    runs = replicate(trial, case, replications)
    # A fixed bandwidth is forgiven a few empty windows; the default is forgiven none.
    fixed = [
        root_mean_square(error[np.isfinite(error)])
        for error in runs["fixed"].swapaxes(0, 1)
        if np.isnan(error).mean() < 0.01
    ]
    return root_mean_square(runs["default"]), min(fixed)


def coverage_row(case, replications, note=None, **options):
    rates = map(percent, coverage(case, replications, **options))
    measured = dict(zip(["Mean", "Worst point", "Band"], rates, strict=True))
    return case.columns() | ({"Difficulty": note} if note else {}) | measured


def error_row(case, replications):
    default, fixed = errors(case, replications)
    measured = {"Default": f"{default:.4f}", "Best fixed": f"{fixed:.4f}"}
    return case.columns() | measured | {"Ratio": f"{default / fixed:.2f}"}


def independent_columns(*args, rng, **options):
    data = cs.datasets.dependence(*args, rng=rng, **options)
    data.y[:, 1] = rng.standard_normal(len(data.y))
    return data


def limit_rows(replications):
    row = partial(coverage_row, replications=replications)
    incomes = partial(cs.datasets.spread, positive=True)
    case = Case("hoeffding_d", 500, "uniform", "flat")
    yield row(case, note="independence", simulator=independent_columns, truth=0.0)
    yield row(Case(VARIANCE, 2000, "uniform", "linear"), note="lognormal y", simulator=incomes)
    yield row(CLUSTERED, note="clusters")
    yield row(CLUSTERED, note="`groups` left out", use_groups=False)


def pairs(noise):
    """Two columns with a correlation of 0.5, from two independent ones."""
    return noise @ np.array([[1, 0.5], [0, 0.75**0.5]])


def independent(n, rng):
    return rng.random(n), pairs(rng.normal(size=(n, 2))), None


def binary(n, rng):
    z, y, _ = independent(n, rng)
    return z, (y > 0.8).astype(float), None


def tied(n, rng):
    z, y, _ = independent(n, rng)
    return z, np.round(y).clip(-2, 2), None


def clusters(count, rng, spanning=False):
    """Geometric sizes of mean 25, which share 30% of the variance and, unless `spanning`, z."""
    groups = np.repeat(np.arange(count), rng.geometric(1 / 25, count))
    shared, own = rng.normal(size=(count, 2))[groups], rng.normal(size=(len(groups), 2))
    z = rng.random(len(groups)) if spanning else rng.random(count)[groups]
    return z, pairs(0.3**0.5 * shared + 0.7**0.5 * own), groups


def spanning_clusters(count, rng):
    return clusters(count, rng, spanning=True)


def autoregressive(n, rng):
    noise = lfilter([0.51**0.5], [1, -0.7], rng.normal(size=(n + 100, 2)), axis=0)
    return np.linspace(0, 1, n), pairs(noise[100:]), None


def garch(n, rng):
    """GARCH(1, 1) with coefficients 0.1 and 0.85, whose volatility both columns share."""
    y, variances = pairs(rng.normal(size=(n + 200, 2))), [1.0]
    for square in (y[:-1, 0] ** 2).tolist():
        variances.append(0.05 + (0.85 + 0.1 * square) * variances[-1])
    return np.linspace(0, 1, n), (y * np.sqrt(variances)[:, None])[200:], None


# A name, a law of (z, y, groups) in which θ is constant, its rows or clusters, and functionals.
SETTINGS = [
    ("1,000 independent rows", independent, 1000, ["mean", KENDALL]),
    ("binary y", binary, 1000, ["mean", "correlation"]),
    ("five values of y", tied, 1000, [KENDALL, VARIANCE]),
    ("40 clusters that share z", clusters, 40, ["mean", GINI]),
    ("30 clusters that span z", spanning_clusters, 30, ["correlation"]),
    ("10 clusters that share z", clusters, 10, [KENDALL]),
    ("10 clusters that span z", spanning_clusters, 10, ["mean"]),
    ("AR(0.7), 2,500 rows", autoregressive, 2500, [KENDALL]),
    ("AR(0.7), 500 rows", autoregressive, 500, ["mean"]),
    ("GARCH, 2,500 rows", garch, 2500, [GINI]),
    ("GARCH, 500 rows", garch, 500, ["correlation", VARIANCE]),
]
COLUMNS = {"mean": 0, KENDALL: [0, 1], VARIANCE: 0, "correlation": [0, 1], GINI: 0}
PLACES = np.linspace(0.025, 0.975, 11)


def rates_of(trial, label, replications):
    """`trial` returns an estimate and its truth."""

    def judged(rng):
        with warnings.catch_warnings(action="ignore", category=cs.CondustatWarning):
            curve, truth = trial(rng)
            limits, band = curve.conf_int(), curve.conf_band()
        return {
            "points": covers(limits, truth).mean(),
            "band": covers(band, truth).all(),
            "width": np.median(limits[:, 1] - limits[:, 0]),
        }

    runs = replicate(judged, label, replications)
    return {
        "Mean": percent(runs["points"].mean()),
        "Band": percent(runs["band"].mean()),
        "Median width": f"{np.median(runs['width']):.3g}",
    }


def setting_row(setting, functional, replications):
    (name, law, size, _), columns = setting, COLUMNS[functional]
    is_clustered = law in (clusters, spanning_clusters)
    y = (independent if is_clustered else law)(10**6, np.random.default_rng(0))[1][:, columns]
    truth = cs.estimate(functional, np.zeros(len(y)), y, [0], bandwidth=1).value[0]

    def trial(rng):
        z, y, groups = law(size, rng)
        at = np.quantile(z, PLACES)
        return cs.estimate(functional, z, y[:, columns], at, groups=groups), truth

    rates = rates_of(trial, (name, functional), replications)
    return {"Setting": name, "Functional": f"`{functional}`"} | rates


def setting_rows(replications):
    for setting in SETTINGS:
        for functional in setting[-1]:
            yield setting_row(setting, functional, replications)


def few_positives_rows(replications):
    def trial(positives, rng):
        z, event = rng.random(300), np.arange(300) < positives
        y = rng.normal(size=300) + event, event
        return cs.estimate(AUC, z, y, [0.25, 0.5, 0.75]), ndtr(0.5**0.5)

    for count in (1, 2, 3, 5, 10):
        yield {"Positives": count} | rates_of(partial(trial, count), count, replications)


def main(scale):
    rates, sizes = RATE_REPLICATIONS * scale, ERROR_REPLICATIONS * scale
    print_table("Coverage of θ(z)", (coverage_row(case, rates) for case in COVERAGE))
    print_table("Ties, clusters and series", setting_rows(rates))
    print_table("An AUC with few positives", few_positives_rows(rates))
    print_table("Error of the default bandwidth", (error_row(case, sizes) for case in ERROR))
    print_table("Hard cases", limit_rows(rates))
