"""Time a sample of every path a user can take, against the fastest peer, with values checked.

Run `python benches/speed/surface.py [PATTERN ...]` on idle cores. A job's name lists how it differs
from 100 points, a bandwidth of 0.1, the Epanechnikov kernel and one uniform covariate. "Error" is
the largest distance from an independent computation or, under the defaults, the root mean squared
distance from the true θ. A peer's time with "≈" was scaled up from a sample of the queries.
"""

from dataclasses import fields, replace
from functools import partial

import formulas
import measure
import numpy as np
from measure import best_time, duration, error_cell, profile
from workloads import BUILT_INS, COMPARISONS, TOLERANCE, Job

import condustat as cs

PEER_BUDGET = 1.0


def row(seconds, peak, error, peer=None):
    cells = [duration(seconds), f"{peak / 1e6:.1f} MB", "", "", error]
    if peer:
        label, peer_seconds, scaled = peer
        cells[2] = f"{label} {'≈ ' * scaled}{duration(peer_seconds)}"
        cells[3] = f"{peer_seconds / seconds:.1f}×"
    return [cells]


def estimate(job, *, scale):
    job = job.scaled(scale)
    seconds, peak, result = profile(job.call(), 0.4)
    error = error_cell(job.error(result.value), TOLERANCE)
    return row(seconds, peak, error, job.time_peer(PEER_BUDGET))


def pairwise(job, *, scale):
    job = job.scaled(scale)
    seconds, peak, matrices = profile(job.call(), 0.4)
    error = error_cell(job.error(matrices), TOLERANCE)
    return row(seconds, peak, error, job.time_peer(PEER_BUDGET))


def stderr(job, *, scale):
    """The estimate and its standard errors together."""
    job = job.scaled(scale)
    call = job.call()

    def both():
        result = call()
        return np.column_stack([result.value, result.stderr])

    seconds, peak, values = profile(both, 0.4)
    assert np.all(values[:, 1] > 0)
    formula = formulas.WITH_STDERR.get(job.functional)
    if formula is None:
        return row(seconds, peak, error_cell(job.error(values[:, 0]), TOLERANCE))
    error = error_cell(job.error(values, formula), TOLERANCE)
    return row(seconds, peak, error, job.time_peer(PEER_BUDGET, formula))


def default_estimate(job, *, scale):
    job = job.scaled(scale)
    small = replace(job, n=1000)
    cs.estimate(job.functional, small.z, small.y)
    call = partial(cs.estimate, job.functional, job.z, job.y, progress=False)
    seconds, peak, result = profile(call, 0.4)
    points, indices = np.asarray(result.design.points), result.design.indices
    slots = [points] if indices is None else [points[slot] for slot in indices.T]
    error = job.true_error(result.value, *slots)
    return row(seconds, peak, error_cell(error, job.statistical_tolerance()))


def default_fit(job, *, scale):
    job = job.scaled(scale)
    replace(job, n=1000).fit()
    job.call()
    seconds, peak, model = profile(job.fit, 0.4)
    return row(seconds, peak, error_cell(job.prediction_error(model), job.statistical_tolerance()))


def predict(job, *, scale):
    """A million predictions from a default fit."""
    model = job.fit()
    shape = (1 + job.on_tuples, int(1e6 * scale), *job.z.shape[1:])
    points = np.random.default_rng(0).uniform(0.1, 0.9, shape)
    seconds, peak, values = profile(partial(model.predict, *points), 0.4)
    error = error_cell(job.true_error(values, *points), job.statistical_tolerance())
    return row(seconds, peak, error)


def predict_cubic(job, *, scale):
    model = job.fit(basis=cs.basis.Polynomial(3), lam=0)
    z = np.random.default_rng(0).uniform(0.1, 0.9, int(1e6 * scale))

    def peer():
        return np.tanh(np.polynomial.polynomial.polyval(z, [model.intercept_, *model.coef_]))

    seconds, peak, values = profile(partial(model.predict, z), 0.4)
    error = error_cell(np.abs(values - peer()).max(), TOLERANCE)
    return row(seconds, peak, error, ("NumPy", best_time(peer, 0.4), False))


GRID = [
    *((estimate, Job(name, 10**5, 50 if name in COMPARISONS else 100)) for name in BUILT_INS),
    (estimate, Job("numpy_g", 10**4)),
    (estimate, Job("compiled_g", 10**4)),
    (estimate, Job("order_3_g", 1000)),
    # Rows
    (estimate, Job("kendall_tau", 200)),
    (estimate, Job("variance", 200)),
    (estimate, Job("numpy_g", 200)),
    (estimate, Job("rank_probability", 1000, 20)),
    (estimate, Job("kendall_tau", 10**7)),
    (estimate, Job("mean", 10**7)),
    # Queries
    (estimate, Job("kendall_tau", 10**6, n_points=1)),
    (estimate, Job("variance", 10**6, n_points=1)),
    (estimate, Job("compiled_g", 10**5, n_points=1)),
    (estimate, Job("kendall_tau", 10**5, n_points=10**4)),
    (estimate, Job("variance", 10**5, n_points=10**4)),
    # Windows
    (estimate, Job("kendall_tau", 10**6, bandwidth=0.002)),
    (estimate, Job("gini_mean_difference", 10**6, n_points=10**4, bandwidth=0.0005)),
    (estimate, Job("kendall_tau", 10**5, bandwidth=1.0)),
    (estimate, Job("correlation", 10**6, bandwidth=1.0)),
    (estimate, Job("kendall_tau", 10**5, bandwidth=0.05, kernel="gaussian")),
    (estimate, Job("variance", 10**6, bandwidth=0.05, kernel="gaussian")),
    (estimate, Job("gini_mean_difference", 10**5, degree=1)),
    (estimate, Job("variance", 10**6, degree=2)),
    # Covariates
    (estimate, Job("kendall_tau", 10**6, n_covariates=2)),
    (estimate, Job("variance", 10**6, n_points=1000, n_covariates=2)),
    (estimate, Job("gini_mean_difference", 10**6, bandwidth=0.2, n_covariates=3)),
    (estimate, Job("compiled_g", 10**5, n_covariates=2)),
    # Tuples
    (estimate, Job("variance", 10**6, 50, tuples=True)),
    (estimate, Job("gini_mean_difference", 10**5, 50, tuples=True)),
    (estimate, Job("kendall_tau_a", 10**5, 20, tuples=True)),
    (estimate, Job("rank_probability", 10**5, 300)),
    # Data
    (estimate, Job("kendall_tau", 10**6, data="tied")),
    (estimate, Job("probabilistic_index", 10**6, 50, data="tied")),
    (estimate, Job("kendall_tau", 10**6, data="sorted")),
    (estimate, Job("variance", 10**6, data="sorted")),
    (estimate, Job("kendall_tau", 10**6, data="skewed")),
    (stderr, Job("kendall_tau_a", 10**5)),
    (stderr, Job("gini_mean_difference", 10**6)),
    (stderr, Job("variance", 10**6)),
    (stderr, Job("hoeffding_d", 10**5)),
    (stderr, Job("rank_probability", 10**6, 50)),
    (stderr, Job("numpy_g", 10**4)),
    (default_estimate, Job("kendall_tau", 1000)),
    (default_estimate, Job("kendall_tau", 10**6)),
    (default_estimate, Job("rank_probability", 10**5)),
    (default_estimate, Job("variance", 10**5, n_covariates=2)),
    (default_fit, Job("kendall_tau", 200)),
    (default_fit, Job("kendall_tau", 10**6)),
    (default_fit, Job("rank_probability", 10**5)),
    (default_fit, Job("gini_mean_difference", 10**5, n_covariates=2)),
    (default_fit, Job("variance", 10**5, n_covariates=3)),
    (predict, Job("kendall_tau", 10**4)),
    (predict, Job("variance", 10**4, n_covariates=2)),
    (predict_cubic, Job("kendall_tau", 10**4)),
    (pairwise, Job("kendall_tau", 10**4, 20, n_columns=10)),
    (pairwise, Job("correlation", 10**5, 20, n_columns=10)),
]


def name(path, job):
    changed = [f for f in fields(job)[1:] if getattr(job, f.name) != f.default]
    settings = " ".join(f"{field.name}={getattr(job, field.name)}" for field in changed)
    return f"{path.__name__} {job.functional} {settings}"


if __name__ == "__main__":
    header = ["Job", "Time", "Peak memory", "Peer", "Speed-up", "Error"]
    measure.main(__doc__, header, {name(path, job): partial(path, job) for path, job in GRID})
