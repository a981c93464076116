"""The jobs that the speed benchmarks time: their data, our call, its check and its peer."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import formulas
import measure
import numpy as np
import peers

import condustat as cs

TOLERANCE = 1e-9

USER_FUNCTIONALS = {
    "numpy_g": cs.Functional(formulas.bounded_square, 2),
    "compiled_g": cs.Functional(formulas.bounded_square, 2, compile=True),
    "order_3_g": cs.Functional(formulas.second_difference, 3),
}
COMPARISONS = ("rank_probability", "probabilistic_index")
BUILT_INS = (*(name for name in formulas.EXACT if name not in USER_FUNCTIONALS), *COMPARISONS)
_DEPENDENCE = ("covariance", "correlation", "kendall_tau", "kendall_tau_a", "spearman_rho")
_SIMULATORS = {
    **dict.fromkeys((*_DEPENDENCE, "hoeffding_d"), cs.datasets.dependence),
    **dict.fromkeys(COMPARISONS, cs.datasets.location),
    "gini_index": partial(cs.datasets.spread, positive=True),
    "auc": cs.datasets.marker,
}


@dataclass(frozen=True)
class Job:
    """By default z is uniform on [0, 1], with 100 points in [0.1, 0.9] and a bandwidth of 0.1."""

    functional: str
    n: int
    n_points: int = 100
    bandwidth: float = 0.1
    kernel: str = "epanechnikov"
    degree: int = 0
    n_covariates: int = 1
    data: str = "plain"  # or "tied" (y to one decimal), "sorted" (by z), "skewed" (lognormal z)
    tuples: bool = False
    n_columns: int = 0  # for `pairwise`

    def scaled(self, scale):
        """Load code and start threads on a small copy, then return the job with n scaled."""
        replace(self, n=200, bandwidth=0.5, n_points=2).estimate()
        return replace(self, n=max(int(self.n * scale), min(self.n, int(100 / self.bandwidth))))

    @cached_property
    def simulation(self):
        simulate = _SIMULATORS.get(self.functional, cs.datasets.spread)
        covariate = "lognormal" if self.data == "skewed" else "uniform"
        return simulate(self.n, covariate=covariate, n_covariates=self.n_covariates, rng=0)

    @cached_property
    def z(self):
        return np.sort(self.simulation.z) if self.data == "sorted" else self.simulation.z

    @cached_property
    def y(self):
        y = self.simulation.y
        if self.n_columns:
            rng = np.random.default_rng(1)
            return y[:, :1] + rng.standard_normal((self.n, self.n_columns))
        if self.data == "sorted":
            return y[np.argsort(self.simulation.z)]
        return y.round(1) if self.data == "tied" else y

    @cached_property
    def points(self):
        if self.n_covariates > 1:
            return np.random.default_rng(2).uniform(0.1, 0.9, (self.n_points, self.n_covariates))
        grid = np.linspace(0.1, 0.9, self.n_points)
        return np.quantile(self.z, grid) if self.data == "skewed" else grid

    @property
    def on_tuples(self):
        return self.tuples or self.functional in COMPARISONS

    def call(self, **options):
        """Build the inputs, and return the call to condustat."""
        return partial(
            cs.pairwise if self.n_columns else cs.estimate,
            USER_FUNCTIONALS.get(self.functional, self.functional),
            self.z,
            self.y,
            cs.Design.tuples(self.points, 2) if self.on_tuples else self.points,
            bandwidth=self.bandwidth,
            kernel=self.kernel,
            degree=self.degree,
            progress=False,
            **options,
        )

    def estimate(self, **options):
        return self.call(**options)()

    def expected(self, formula=None):
        """A few queries and their exact values."""
        if self.on_tuples:
            last = self.n_points - 1
            queries = [0, last - 1, last, 2 * last - 1, last * last, last * last + 1]
            return queries, peers.on_pairs(self, self.points[[0, 1, last]])()
        queries = np.unique(np.linspace(0, self.n_points - 1, 3).astype(int))
        formula = formula or (
            self._peer()[1] if self.n_columns else formulas.EXACT[self.functional]
        )
        return queries, peers.on_windows(self, formula, queries)()

    def error(self, values, formula=None):
        queries, expected = self.expected(formula)
        return np.abs(np.asarray(values)[queries] - expected).max()

    def time_peer(self, budget, formula=None):
        """The peer's name, its time, and whether that was scaled up from some of the queries."""
        label, fastest = self._peer()
        if formula or self.on_tuples:
            label = "Numba" if self.functional == "kendall_tau_a" else "NumPy"
        if self.on_tuples:
            return (
                label,
                measure.best_blas_time(peers.on_pairs(self, self.points), budget),
                False,
            )
        prepare = partial(peers.on_windows, self, formula or fastest, precut=label == "wdm")
        return label, *measure.time_peer(prepare, self.n_points, budget)

    def _peer(self):
        table = formulas.MATRICES if self.n_columns else formulas.PEERS
        return table.get(self.functional, ("NumPy", None))

    def fit(self, **options):
        model = cs.UStatRegression(self.functional, progress=False, **options).fit(self.z, self.y)
        assert np.isfinite(model.stderr_).any()
        return model

    def true_error(self, values, *points):
        """The root mean squared distance from the true θ."""
        truth = self.simulation.theta(self.functional, *points)
        return np.sqrt(np.mean((values - truth) ** 2))

    def statistical_tolerance(self):
        """A few times the error that a well-tuned smoother makes on these simulations."""
        return 2 * self.n ** (-2 / (4 + self.n_covariates))

    def prediction_error(self, model):
        points = (self.points, self.points[::-1]) if self.on_tuples else (self.points,)
        return self.true_error(model.predict(*points), *points)
