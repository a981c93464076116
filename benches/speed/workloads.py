"""A kernel estimate to time: its data, our call, its check and its peer."""

from dataclasses import dataclass, fields, replace
from functools import cached_property, partial

import formulas
import measure
import numpy as np
import pandas as pd
import peers
import polars as pl
from table import check

import condustat as cs

USER_FUNCTIONALS = {
    "numpy_g": cs.Functional(formulas.bounded_square, 2),
    "compiled_g": cs.Functional(formulas.bounded_square, 2, compile=True),
    "order_3_g": cs.Functional(formulas.second_difference, 3),
}
COMPARISONS = "rank_probability", "probabilistic_index", "win_odds", "win_ratio"
ON_THE_DIAGONAL = tuple(name for name in formulas.EXACT if name not in USER_FUNCTIONALS)
BUILT_INS = *ON_THE_DIAGONAL, *COMPARISONS

_OF_TWO_COLUMNS = (
    *("covariance", "correlation", "kendall_tau", "kendall_tau_a", "spearman_rho", "hoeffding_d"),
    *("somers_d", "distance_correlation", "concentration_index", "concordance_index"),
)
_OF_INCOMES = "gini_index", "theil_index", "atkinson_index"
_SIMULATORS = {
    **dict.fromkeys(_OF_TWO_COLUMNS, cs.datasets.dependence),
    **dict.fromkeys(COMPARISONS, cs.datasets.location),
    **dict.fromkeys(_OF_INCOMES, partial(cs.datasets.spread, positive=True)),
    "auc": cs.datasets.marker,
}


def count(n):
    """As it is written in a job's name: 700, or 3e5."""
    digits = str(n).rstrip("0")
    return f"{digits}e{len(str(n)) - 1}" if len(digits) == 1 and n >= 1000 else str(n)


@dataclass(frozen=True)
class Job:
    """z is uniform on [0, 1], and the points lie in [0.1, 0.9]. A comparison takes their pairs."""

    functional: str
    n: int
    points: int | None = None  # 100, or 50 for pairs
    bandwidth: float = 0.1
    kernel: str | None = None  # Epanechnikov's, unless the peer takes no weights
    degree: int = 0
    covariates: int = 1
    data: str = "plain"  # or "tied" (y to one decimal), "sorted" (by z), "skewed" (lognormal z)
    tuples: bool = False
    groups: int = 0  # clusters, to which the rows belong at random
    columns: int = 0  # for `pairwise`
    frames: str | None = None  # "pandas" or "polars"

    def __str__(self):
        changed = [f.name for f in fields(self)[2:] if getattr(self, f.name) != f.default]
        settings = [f"{name}={getattr(self, name)}" for name in changed]
        return " ".join([self.functional, count(self.n), *settings])

    @property
    def on_tuples(self):
        return self.tuples or self.functional in COMPARISONS

    @property
    def n_points(self):
        return self.points or (50 if self.on_tuples else 100)

    @property
    def kernel_name(self):
        return self.kernel or (
            "uniform" if self.functional in formulas.UNWEIGHTED else "epanechnikov"
        )

    @cached_property
    def simulation(self):
        simulate = _SIMULATORS.get(self.functional, cs.datasets.spread)
        covariate = "lognormal" if self.data == "skewed" else "uniform"
        return simulate(self.n, covariate=covariate, n_covariates=self.covariates, rng=0)

    @cached_property
    def z(self):
        return np.sort(self.simulation.z) if self.data == "sorted" else self.simulation.z

    @cached_property
    def y(self):
        y, rng = self.simulation.y, np.random.default_rng(1)
        if self.columns:
            return y[:, :1] + rng.standard_normal((self.n, self.columns))
        if self.functional == "concentration_index":
            y = np.exp(y / 2)
        elif self.functional == "concordance_index":
            death, end = np.exp(-y[:, 1]), rng.exponential(3, self.n)
            y = np.column_stack([y[:, 0], np.minimum(death, end), death <= end])
        if self.data == "sorted":
            return y[np.argsort(self.simulation.z)]
        return y.round(1) if self.data == "tied" else y

    @cached_property
    def at(self):
        if self.covariates > 1:
            return np.random.default_rng(2).uniform(0.1, 0.9, (self.n_points, self.covariates))
        grid = np.linspace(0.1, 0.9, self.n_points)
        return np.quantile(self.z, grid) if self.data == "skewed" else grid

    def call(self, **options):
        """Load the code, start the threads and build the inputs; return the call to condustat."""
        replace(self, n=200, bandwidth=0.5, points=2)._call(**options)()
        return self._call(**options)

    def _call(self, **options):
        inputs = self.z, self.y
        if self.groups:
            options["groups"] = np.random.default_rng(4).integers(self.groups, size=self.n)
        if self.frames:
            inputs = map({"pandas": pd, "polars": pl}[self.frames].DataFrame, inputs)
            inputs = [frame[frame.columns[0]] if frame.shape[1] == 1 else frame for frame in inputs]
        return partial(
            cs.pairwise if self.columns else cs.estimate,
            USER_FUNCTIONALS.get(self.functional, self.functional),
            *inputs,
            cs.Design.tuples(self.at, 2) if self.on_tuples else self.at,
            bandwidth=self.bandwidth,
            kernel=self.kernel_name,
            degree=self.degree,
            progress=False,
            **options,
        )

    def check(self, values, formula=None):
        """Compare a few queries with an independent computation. Those of a large job, one."""
        if self.on_tuples:
            last = self.n_points - 1
            queries = [0, last - 1, last, 2 * last - 1, last * last, last * last + 1]
            return check(values[queries], peers.on_pairs(self, self.at[[0, 1, last]])())
        queries = np.linspace(self.n_points - 1, 0, 3 if self.n <= 10**5 else 1).astype(int)
        formula = formula or (self._peer[1] if self.columns else formulas.EXACT[self.functional])
        return check(values[queries], peers.on_windows(self, formula, queries)())

    def time_peer(self, budget, formula=None):
        """The peer's name, its time, and whether that was scaled up from some of the queries."""
        label, fastest = self._peer
        if formula or self.on_tuples:
            label = "Numba" if self.functional == "kendall_tau_a" else "NumPy"
        if self.on_tuples:
            return label, measure.best_blas_time(peers.on_pairs(self, self.at), budget), False
        precut = label in ("wdm", "SciPy", "dcor", "lifelines")
        prepare = partial(peers.on_windows, self, formula or fastest, precut=precut)
        return label, *measure.time_peer(prepare, self.n_points, budget)

    @property
    def _peer(self):
        table = formulas.MATRICES if self.columns else formulas.PEERS
        return table.get(self.functional, ("NumPy", None))

    def check_against_truth(self, values, *points):
        """Allow a few times the error that a well-tuned smoother makes on these simulations."""
        errors = values - self.simulation.theta(self.functional, *points)
        check(np.sqrt(np.mean(errors**2)), 0, 2 * self.n ** (-2 / (4 + self.covariates)))
