"""The regression on the package's own simulators. Run it through study.py."""

import warnings
from typing import NamedTuple

import numpy as np
from study import (
    ERROR_REPLICATIONS,
    LAWS,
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
    n_covariates: int = 1
    cluster_size: int = 1

    def fit(self, data, **options):
        model = cs.UStatRegression(self.functional, **options)
        return model.fit(data.z, data.y, groups=data.groups)

    def design(self):
        """The points at which θ is judged; all their pairs for the comparison."""
        if self.functional == RANK:
            return cs.Design.tuples(quantile_points(self.covariate, 9), 2)
        steps = 21 if self.n_covariates == 1 else 6
        return cs.Design.diagonal(quantile_points(self.covariate, steps, self.n_covariates))

    def queries(self):
        design = self.design()
        return [design.points] if design.indices is None else list(design.points[design.indices.T])

    def describe(self):
        z = self.covariate + " × 2" * (self.n_covariates == 2)
        z += f", clusters of {self.cluster_size}" * (self.cluster_size > 1)
        return {
            "Functional": f"`{self.functional}`",
            "n": f"{self.n:,}",
            "z": z,
            "Truth": self.shape,
        }


CURVES = [
    Case(KENDALL, 500, "uniform", "oscillating"),
    Case(KENDALL, 2000, "normal", "bumpy"),
    Case(KENDALL, 20000, "lognormal", "linear"),
    Case(KENDALL, 2000, "uniform", "bumpy", n_covariates=2),
    Case(KENDALL, 2000, "uniform", "linear", cluster_size=5),
    Case(RANK, 500, "normal", "linear"),
    Case(RANK, 2000, "uniform", "oscillating"),
    Case(RANK, 2000, "lognormal", "bumpy", cluster_size=5),
    Case(GINI, 500, "lognormal", "bumpy"),
    Case(GINI, 20000, "uniform", "oscillating"),
    Case(GINI, 2000, "normal", "flat", cluster_size=5),
    Case(VARIANCE, 500, "uniform", "flat"),
    Case(VARIANCE, 2000, "lognormal", "oscillating"),
    Case(VARIANCE, 20000, "normal", "bumpy"),
    Case(VARIANCE, 2000, "uniform", "linear", cluster_size=5),
    Case(AUC, 500, "uniform", "linear"),
    Case(AUC, 2000, "lognormal", "flat"),
    Case(AUC, 20000, "normal", "oscillating"),
    Case(AUC, 2000, "uniform", "bumpy", cluster_size=5),
]
ERRORS = [
    *(
        Case(KENDALL, n, covariate, shape)
        for shape in ("linear", "quadratic", "bumpy", "oscillating")
        for n, covariate in ((500, "uniform"), (2000, "normal"), (20000, "lognormal"))
    ),
    Case(KENDALL, 2000, "uniform", "linear", n_covariates=2),
    Case(KENDALL, 2000, "uniform", "bumpy", n_covariates=2),
    Case(RANK, 500, "lognormal", "linear"),
    Case(RANK, 2000, "uniform", "oscillating"),
    Case(GINI, 2000, "lognormal", "quadratic"),
    Case(GINI, 500, "normal", "oscillating"),
    Case(VARIANCE, 500, "normal", "linear"),
    Case(VARIANCE, 20000, "uniform", "bumpy"),
    Case(AUC, 2000, "uniform", "linear"),
    Case(AUC, 500, "lognormal", "bumpy"),
]


def curve_coverage(case, replications):
    queries = case.queries()

    def trial(rng):
        data = draw(case, rng)
        limits = case.fit(data).predict_interval(*queries)
        return {"covered": covers(limits, data.theta(case.functional, *queries))}

    rates = replicate(trial, ("curve", *case), replications)["covered"].mean(axis=0)
    return case.describe() | {"Mean": percent(rates.mean()), "Worst point": percent(rates.min())}


def error_ratio(case, replications):
    queries, design = case.queries(), case.design()
    first, third = LAWS[case.covariate].ppf([0.25, 0.75])
    bandwidths = (third - first) * np.geomspace(0.05, 9, 16)

    def trial(rng):
        data = draw(case, rng)
        theta = data.theta(case.functional, *queries)
        fixed = [
            cs.estimate(case.functional, data.z, data.y, design, bandwidth=h) for h in bandwidths
        ]
        return {
            "regression": case.fit(data).predict(*queries) - theta,
            "fixed": np.array([curve.value for curve in fixed]) - theta,
        }

    runs = replicate(trial, ("error", *case), replications)
    # A bandwidth competes if its windows are hardly ever empty; those few don't count against it.
    squares = np.ma.masked_invalid(runs["fixed"] ** 2)
    eligible = np.isnan(runs["fixed"]).mean(axis=(0, 2)) < 0.01
    best, own = (
        np.sqrt(squares.mean(axis=(0, 2))[eligible].min()),
        root_mean_square(runs["regression"]),
    )
    return case.describe() | {
        "Regression": f"{own:.4f}",
        "Best fixed bandwidth": f"{best:.4f}",
        "Ratio": f"{own / best:.2f}",
    }


def selection(n, replications):
    def trial(rng):
        data = cs.datasets.paper_example(n, rng=rng)
        model = cs.UStatRegression(RANK, basis=cs.basis.Polynomial(3), link="probit")
        model.fit(data.z, data.y)
        return {
            "exact": np.flatnonzero(model.coef_).tolist() == [0, 1],
            "slope": model.coef_[1],
            "covered": covers(model.conf_int()[:2], data.coefficients(RANK).linear),
        }

    runs = replicate(trial, ("selection", n), replications)
    return {
        "n": f"{n:,}",
        "Exactly z1 and z2": percent(runs["exact"].mean()),
        "Mean slope of z2 (true 0.707)": f"{runs['slope'].mean():.3f}",
        "Coverage of the slopes": percent(runs["covered"].mean()),
    }


def main(scale):
    rates, errors = scale * 300, scale * ERROR_REPLICATIONS
    tables = {
        "Coverage of θ under the defaults": (curve_coverage, CURVES, rates),
        "Root mean squared error": (error_ratio, ERRORS, errors),
        "Selection on the paper's example": (selection, [500, 2000], rates),
    }
    # The edge points lie just outside each sample's range, and narrow windows are empty at times.
    with warnings.catch_warnings(action="ignore", category=cs.CondustatWarning):
        for title, (measure, cases, replications) in tables.items():
            print_table(title, (measure(case, replications) for case in cases))
