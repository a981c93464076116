"""The rows that additive models are fitted on."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from condustat._additive.axes import Axis, Functions
from condustat._additive.plan import Plan, by_degree, starting_intervals, with_smooths
from condustat._inference.dependence import Dependence
from condustat._sums.regressors import Factor, Regressors
from condustat._sums.within import Levels
from condustat._types import Columns, Floats


@dataclass(frozen=True)
class ModelFrame:
    """`fixed` holds the constant and the unpenalised terms. The frame caches work on its rows."""

    columns: Columns
    fixed: Regressors
    dependence: Dependence
    sample_weight: Floats | None = None
    intercept: bool = True
    levels: Levels | None = None  # each has its own intercept
    level_noise: float = 1.0  # the variance of a level's mean, over what its rows' scatter implies
    known_factors: Mapping[int, float] | None = None  # variance factors that come from other rows
    _factors: dict[Functions, Factor] = field(default_factory=dict)
    _shares: dict[int, Floats] = field(default_factory=dict)

    def with_columns(self, columns: Columns) -> "ModelFrame":
        """The same rows, with more columns after its own."""
        return replace(self, columns=columns, _shares=dict(self._shares))

    def factor(self, functions: Functions) -> Factor:
        if functions not in self._factors:
            column = self.columns[functions.column]
            self._factors[functions] = functions.factor(column, self.fixed.n_jobs)
        return self._factors[functions]

    def regressors(self, plan: Plan) -> Regressors:
        """With the constant, even if the model has no intercept."""
        return with_smooths(self.fixed, plan.smooths, self.columns, self._factors)

    def shares(self, j: int, axis: Axis) -> Floats:
        """Where a covariate's first terms vary, as `Dependence.shares` gives it."""
        if j not in self._shares:
            shapes = axis.shapes(starting_intervals(self.fixed.n_rows, 1))
            block, transform = [self.factor(shapes.functions)], by_degree(shapes)[0]
            self._shares[j] = self.dependence.shares(
                Regressors([block], transform, self.fixed.n_jobs)
            )
        return self._shares[j]

    def effective_units(self, j: int, axis: Axis) -> float:
        """What the rows are worth along a covariate if those of a unit share all their noise."""
        if self.dependence.units.labels is None:
            return self.fixed.n_rows
        return self.dependence.effective_units(self.shares(j, axis))

    def variance_factors(self, plan: Plan, scores: Floats) -> dict[int, float]:
        """For each covariate, what dependence multiplies the variance of its terms by."""
        if self.known_factors is not None or not (self.dependence.is_correlated and plan.axes):
            return {j: (self.known_factors or {}).get(j, 1.0) for j in plan.axes}
        clock = self.dependence.clock
        n_terms = 1 if clock is None else plan.intervals.get(clock, -1) + 3
        factors = self.dependence.variance_factors(scores, n_terms)
        return {j: factors.along(self.shares(j, axis)) for j, axis in plan.axes.items()}
