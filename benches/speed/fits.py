"""Cases of the regression: fits from arrays and from formulas, and predictions."""

import os
import shutil
import subprocess
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import formulas
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import peers
import statsmodels.api as sm
import table
from measure import best_time, isolated, profile, timed
from scipy import signal, special, stats
from table import Case, check, faster, relative
from threadpoolctl import threadpool_limits
from workloads import BUILT_INS, Job

import condustat as cs

MILLION = 10**6
_LINES = cs.basis.Polynomial(1)
_BAM = """
suppressMessages(library(mgcv))
rows <- read.csv("rows.csv")
model <- reformulate(sprintf("s(%s)", setdiff(names(rows), "y")), "y")
fit <- function(threads) system.time(bam(model, data = rows, discrete = TRUE, nthreads = threads))
cat(min(sapply(c(1, 2, 1, 2), function(threads) fit(threads)[["elapsed"]])))
"""


def _controls():
    """Ten covariates that move the levels of two columns, their scales and their dependence."""
    rng = np.random.default_rng(0)
    z, noise = rng.normal(size=(MILLION, 10)), rng.normal(size=(MILLION, 2))
    slope = 0.5 + 0.1 * z[:, 0]
    noise[:, 1] += slope * noise[:, 0]
    level, scale = z @ rng.uniform(-0.5, 0.5, size=(10, 2)), np.exp(0.1 * z[:, 1:3])
    # On pairs, each row is set against the one before.
    gaps = np.diff(level[:, 0]) / np.hypot(scale[1:, 0], scale[:-1, 0])
    truths = {
        "variance": scale[:, 0] ** 2,
        "kendall_tau": 2 / np.pi * np.arctan(slope),
        "probabilistic_index": special.ndtr(gaps),
    }
    return z, level + scale * noise, truths


def _statsmodels_time():
    """Least squares, then a Gamma model of the squared residuals with robust errors."""
    z, y, _ = _controls()

    def fit():
        x, family = sm.add_constant(z), sm.families.Gamma(sm.families.links.Log())
        squares = sm.OLS(y[:, 0], x).fit().resid ** 2
        return sm.GLM(squares, x, family=family).fit(cov_type="HC0").bse

    return timed(fit)[0]


def _glum_time():
    """The same two steps as for statsmodels, by NumPy and glum."""
    from glum import GeneralizedLinearRegressor

    z, y, _ = _controls()

    def fit():
        x = np.column_stack([np.ones(len(z)), z])
        squares = np.square(y[:, 0] - x @ np.linalg.solve(x.T @ x, y[:, 0] @ x))
        model = GeneralizedLinearRegressor(family="gamma", link="log", alpha=0)
        return model.fit(z, squares).std_errors(z, squares, robust=True)

    with threadpool_limits(1, "blas"):  # Threads can slow its small products down.
        on_one_thread = best_time(fit, 2)
    return min(best_time(fit, 2), on_one_thread)


def _linear_fit(name):
    z, y, truths = _controls()
    y = y if name == "kendall_tau" else y[:, 0].copy()
    model = cs.UStatRegression(name, basis=_LINES, lam=0)
    model.fit(z[:1000], y[:1000])
    seconds, peak, _ = profile(lambda: model.fit(z, y))
    points = (z[:1000], z[1:1001]) if name == "probabilistic_index" else (z[:1000],)
    # Only the variance's model is exactly right.
    check(np.abs(model.predict(*points) - truths[name][:1000]).mean(), 0, 0.015)
    return seconds, peak


def ten_covariates():
    peer, rows = isolated(_statsmodels_time), []
    for name in "variance", "kendall_tau", "probabilistic_index":
        seconds, peak = isolated(_linear_fit, name)
        rows.append(faster(seconds, "statsmodels", peer)._replace(aspect=name))
        rows.append(table.memory(peak, 600 * MILLION)._replace(aspect=f"{name} memory"))
    return rows


def variance_against_glum():
    return [faster(isolated(_linear_fit, "variance")[0], "glum", isolated(_glum_time))]


def _wide(n, p, means="curves", dependence=None):
    """Covariates that all move two columns, their labels, and Kendall's tau.

    Tangled means also interact and jump, and their covariates are correlated, skewed, tied or
    categories.
    """
    rng, labels = np.random.default_rng(1), {}
    x, noise = rng.normal(size=(n, p)), rng.normal(size=(n, 2))
    if dependence == "groups":
        labels["groups"] = rng.integers(n // 40, size=n)
        noise += rng.normal(size=(n // 40, 2))[labels["groups"]] / 2
    elif dependence == "time":
        labels["time"], noise = np.arange(n), signal.lfilter([1], [1, -0.4], noise, axis=0)
    x = x + rng.normal(size=(n, 1)) if means == "tangled" else x
    z, slope = pd.DataFrame(x).add_prefix("z"), 0.5 + 0.1 * x[:, 0]
    shapes = x if means == "lines" else np.sin(x * rng.uniform(0.3, 2, p) + rng.uniform(0, 6, p))
    level = shapes @ rng.uniform(-0.5, 0.5, (p, 2))
    if means == "tangled":
        level += (x[:, 0] * x[:, 4] / 2 + np.sin(x[:, 8] * x[:, 12]) + (x[:, 16] > 1))[:, None]
        for j, name in enumerate(z):
            binned = pd.Categorical(pd.qcut(x[:, j], 2 + j // 2, labels=False))
            z[name] = [x[:, j], np.exp(x[:, j] / 2), np.round(2 * x[:, j]), binned][j % 4]
    noise[:, 1] += slope * noise[:, 0]
    return z, level + noise, labels, 2 / np.pi * np.arctan(slope)


def _bam_time(z, y):
    with tempfile.TemporaryDirectory() as folder:
        z.assign(y=y).to_csv(Path(folder) / "rows.csv", index=False)
        # BLAS's threads would fight those of mgcv.
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        options = {"input": _BAM, "text": True, "cwd": folder, "env": environment}
        return float(subprocess.check_output(["Rscript", "-"], **options))


def wide_default_fit():
    """mgcv fits one mean, with a spline in each covariate. It needs Rscript on the path."""
    z, y, _, tau = _wide(15_000, 25)
    model = cs.UStatRegression("kendall_tau")
    seconds = best_time(partial(model.fit, z, y), 3)
    check(np.abs(model.predict(z) - tau).mean(), 0, 0.05)
    if shutil.which("Rscript") is None:
        return [table.within(seconds)]
    return [faster(seconds, "mgcv", _bam_time(z, y[:, 0]), least=1)]


def wide_formula():
    z, y, _, tau = _wide(20_000, 100, "lines")
    data = z.assign(a=y[:, 0], b=y[:, 1])
    seconds, _, fit = profile(partial(cs.regress, "kendall_tau", f"a + b ~ {' + '.join(z)}", data))
    check(np.abs(fit.predict(z) - tau).mean(), 0, 0.06)
    return [table.within(seconds, most=13 / 6)]  # The last release took 13 s.


def tangled_fits():
    """A default fit by each route. No truth is known, so the fits need only be finite."""
    rows = []
    for name, dependence, is_tied in _TANGLED:
        z, y, labels, _ = _wide(20_000, 25, "tangled", dependence)
        y = np.round(y) if is_tied else y
        model = cs.UStatRegression(cs.quantile(0.5) if name == "median" else name)
        seconds = timed(partial(model.fit, z, y if "tau" in name else y[:, 0], **labels))[0]
        check(np.isfinite(model.coef_), 1)
        aspect = " ".join([name, *labels, *["ties"] * is_tied])
        rows.append(table.within(seconds, most=10)._replace(aspect=aspect))
    return rows


def _default_fit(n, dependence=None):
    data, rows = cs.datasets.dependence(n, shape="bumpy", rng=0), np.arange(n)
    z, y, numbers = data.z, data.y, data.z
    if dependence == "dates":
        z, y, numbers = pd.date_range("2020", periods=n, freq="min"), y[np.argsort(z)], np.sort(z)
    labels = {"groups": rows // 20, "strata": rows % 50}
    arguments = {dependence: labels[dependence]} if dependence in labels else {}
    model = cs.UStatRegression("kendall_tau")
    model.fit(z[:1000], y[:1000])
    seconds, some = best_time(lambda: model.fit(z, y, **arguments), 1), slice(0, n, n // 1000)
    errors = model.predict(z[some]) - data.theta("kendall_tau", numbers[some])
    check(np.abs(errors).mean(), 0, 2 * n**-0.4)
    return seconds


def small_default_fit():
    return [table.within(_default_fit(1000), most=0.05)]


def large_default_fit():
    plain, y = isolated(_default_fit, MILLION), cs.datasets.dependence(MILLION, rng=0).y
    rows = [relative(plain, "kendalltau", best_time(partial(stats.kendalltau, *y.T), 1), most=1.5)]
    for kind in "groups", "strata", "dates":
        seconds = isolated(_default_fit, MILLION, kind)
        rows.append(relative(seconds, "plain", plain, most=1.5, aspect=kind))
    return rows


def _fit(job, **options):
    return cs.UStatRegression(job.functional, progress=False, **options).fit(job.z, job.y)


def default_fit(job):
    _fit(replace(job, n=1000))
    seconds, _, model = profile(partial(_fit, job))
    points = (job.at, job.at[::-1]) if job.on_tuples else (job.at,)
    job.check_against_truth(model.predict(*points), *points)
    return [table.within(seconds)]


def predict(job):
    """A million predictions from a default fit."""
    shape = (1 + job.on_tuples, MILLION, *job.z.shape[1:])
    points = np.random.default_rng(0).uniform(0.1, 0.9, shape)
    seconds, _, values = profile(partial(_fit(job).predict, *points))
    job.check_against_truth(values, *points)
    return [table.within(seconds, most=0.1)]


def predict_cubic(job):
    model = _fit(job, basis=cs.basis.Polynomial(3), lam=0)
    z = np.random.default_rng(0).uniform(0.1, 0.9, MILLION)

    def peer():
        return np.tanh(np.polynomial.polynomial.polyval(z, [model.intercept_, *model.coef_]))

    check(model.predict(z), peer())
    return [faster(best_time(partial(model.predict, z)), "NumPy", best_time(peer))]


def _in_turns(*calls, rounds):
    """Taking turns spreads any other load on the machine over all the calls."""
    return np.min([[timed(call)[0] for call in calls] for _ in range(rounds)], axis=0)


def straight_line(job):
    """The fit at the middle of z must lie near the estimate of a window there."""
    data = pd.DataFrame(job.y).add_prefix("y")
    formula = f"{' + '.join(data)} ~ z"
    ours = partial(cs.regress, job.functional, formula, data.assign(z=job.z))
    middle = replace(job, points=2, kernel="uniform" if not job.on_tuples else None)
    vars(middle)["at"] = at = np.array([0.45, 0.55] if job.on_tuples else [0.5])
    if job.on_tuples:
        value, expected = ours().predict(*at), peers.on_pairs(middle, at)()[0]
    else:
        value = ours().predict(at)
        expected = peers.on_windows(middle, formulas.EXACT[job.functional], [0])()
    check(value, expected, 5 * middle.call()().stderr[0] + 0.02)
    seconds, plain = _in_turns(ours, partial(_fit, job, basis=_LINES, lam=0), rounds=5)
    return [relative(seconds, "arrays", plain, most=1.2)]


def large_formula(name, outcomes, terms, columns, basis, n_levels=4):
    """`basis` on `columns` is the same model as `terms`."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({column: rng.random(MILLION) for column in "abcd"})
    data["g"] = pd.Categorical.from_codes(rng.integers(n_levels, size=MILLION), range(n_levels))
    data["y"] = np.exp(data.a + (0.5 + 0.3 * np.sin(5 * data.b)) * rng.standard_normal(MILLION))
    data["v"] = data.c * data.y + rng.standard_normal(MILLION)
    z = {
        column: data[column].array if column == "g" else data[column].to_numpy()
        for column in columns
    }
    plain = partial(
        cs.UStatRegression(name, basis=basis, lam=0).fit, z, data[[*outcomes]].to_numpy()
    )
    ours = partial(cs.regress, name, f"{' + '.join(outcomes)} ~ {terms}", data)
    fit, some = ours(), [data[:100], data[100:200]][: 1 + (name == "probabilistic_index")]
    check(fit.predict(*some), plain().predict(*some), 1e-3)

    def plot():
        figure = fit.plot("b", by="g" if "g" in z and n_levels < 10 else None).figure
        figure.canvas.draw()
        plt.close(figure)

    plt.switch_backend("agg")
    seconds, arrays, effects, drawing = _in_turns(
        ours, plain, partial(fit.effects, data), plot, rounds=2
    )
    return [
        relative(seconds, "arrays", arrays, most=1.2),
        relative(effects, "fit", seconds, most=1, aspect="effects"),
        relative(drawing, "fit", seconds, most=1, aspect="plot"),
    ]


_PARABOLAS = cs.basis.Polynomial(2, interactions=False)
_FORMULAS = {
    "gini_index 1e6": ("gini_index", "y", "a + b + c + d + g", "abcdg", _LINES),
    "gini_index 1e6 spline": ("gini_index", "y", "s(b)", "b", None),
    "kendall_tau 1e6": ("kendall_tau", "yv", "a + I(a**2) + b + I(b**2) + g", "abg", _PARABOLAS),
    "probabilistic_index 1e6": ("probabilistic_index", "y", "a + b + g", "abg", _LINES),
    "mean 1e6 categories=500": ("mean", "y", "a + b + g", "abg", _LINES, 500),
}
_TANGLED = [
    ("kendall_tau", "time", False),
    ("kendall_tau", "groups", True),
    ("variance", None, False),
    ("median", None, False),
    ("probabilistic_index", "groups", False),
    ("win_ratio", None, True),
]
_DEFAULTS = [
    Job("rank_probability", 10**5),
    Job("gini_mean_difference", 10**5, covariates=2),
    Job("variance", 10**5, covariates=3),
]
_PREDICTED = [
    Job("kendall_tau", 10**4),
    Job("rank_probability", 10**4),
    Job("variance", 10**4, covariates=2),
]

CASES = [
    Case("fit 1e6 covariates=10", ten_covariates),
    Case("fit variance 1e6 covariates=10", variance_against_glum),
    Case("fit kendall_tau 2e4 covariates=100", wide_formula),
    Case("default fit kendall_tau 15000 covariates=25", wide_default_fit),
    Case("default fit 2e4 covariates=25", tangled_fits),
    Case("default fit 1e3", small_default_fit),
    Case("default fit 1e6", large_default_fit),
    *(Case(f"default fit {job}", partial(default_fit, job)) for job in _DEFAULTS),
    *(Case(f"predict {job}", partial(predict, job)) for job in _PREDICTED),
    Case("predict cubic", partial(predict_cubic, Job("kendall_tau", 10**4))),
    *(Case(f"regress {name}", partial(large_formula, *each)) for name, each in _FORMULAS.items()),
    *(
        Case(f"regress {job}", partial(straight_line, job))
        for job in (Job(name, 17_000) for name in BUILT_INS)
    ),
]
