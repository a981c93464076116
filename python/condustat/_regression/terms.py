"""From the `basis` argument to linear terms and a plan of smooths."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple, Self

from condustat._additive.axes import Axis, NumberAxis, Position
from condustat._additive.plan import Plan
from condustat._additive.term import Joined
from condustat._inputs.covariates import Covariates
from condustat._inputs.data import Data
from condustat._types import Floats
from condustat.basis._base import expand
from condustat.basis._features import Features
from condustat.basis._terms import Products, contrasts
from condustat.basis._variables import Variable


class Expansion(NamedTuple):
    linear: Joined
    plan: Plan


class FormulaTerm(NamedTuple):
    """The columns of one term of a formula: linear ones by name, and a spline's by their `key`."""

    names: set[str]
    keys: set[tuple[int, ...]]


class Specification(ABC):
    """A basis that names its own covariates and splines, as a formula does."""

    absorbed: str | None  # a category whose levels each have an intercept, and no term

    @abstractmethod
    def read(self, z: Any) -> tuple[dict[str, Any], dict[str, Any] | None]:
        """Its columns of z, and the periods of those that wrap round."""

    @abstractmethod
    def learn(self, data: Data, intercept: bool) -> Self:
        """A copy that has seen the data, and can `expand`."""

    @abstractmethod
    def expand(self, variables: list[Variable], axes: Mapping[int, Axis], n: float) -> Expansion:
        """The terms of one point, for n rows. It may reuse `axes`."""

    @abstractmethod
    def formula_terms(self) -> dict[str, FormulaTerm]:
        """Its terms, by the names that they were typed with."""


@dataclass(frozen=True)
class _Trend(Features):
    """The covariate itself, held constant beyond the data."""

    position: Position
    origin: float

    def table(self, x: Floats, count: int) -> Floats:
        return self.position(x)[None] - self.origin


def trends(names: Mapping[int, str], axes: Mapping[int, Axis], centred: bool = False) -> Products:
    """The straight line in each of these variables that has one."""
    return Products.additive(
        {
            j: _Trend((name,), axis.position, axis.shapes(0).functions.origin * centred)
            for j, name in names.items()
            if isinstance(axis := axes.get(j), NumberAxis) and axis.period is None
        }
    )


def variables_of(covariates: Covariates, slots: list[Floats]) -> list[Variable]:
    """The variables of a design with one (M, p) array of points for each argument of g."""
    variables: list[Variable] = []
    for (slot, points), (j, covariate) in product(enumerate(slots), enumerate(covariates.names)):
        name = covariate if len(slots) == 1 else covariates.in_slot(covariate, slot)
        low, high = min(s[:, j].min() for s in slots), max(s[:, j].max() for s in slots)
        if covariates.periods[j]:
            low, high = 0, covariates.periods[j]
        own = covariates.scales[j], points[:, j], float(low), float(high)
        variables.append(Variable(name, len(variables), slot, covariate, *own))
    return variables


def expand_basis(
    basis: Any,
    variables: list[Variable],
    axes: Mapping[int, Axis],
    n_rows: float,
    flat: bool,
    smooths: bool = True,
) -> Expansion:
    """The default basis has a trend and a spline for each axis. `flat` is as for `expand`."""
    names = [variable.name for variable in variables]
    plan = Plan({}, names, {})
    if isinstance(basis, Specification):
        linear, plan = basis.expand(variables, axes, n_rows)
    elif basis is not None:
        linear = expand(basis, variables, flat)
    else:
        lines = trends({v.position: v.name for v in variables}, axes)
        linear = Joined([lines, *contrasts(variables)])
        plan = Plan.automatic(axes, names, n_rows) if smooths else plan
    if smooths and not (linear.names or plan.smooths or getattr(basis, "absorbed", None)):
        raise ValueError("basis must have a term that varies over the design; got none.")
    return Expansion(linear, plan)
