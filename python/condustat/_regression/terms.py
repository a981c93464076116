"""From the `basis` argument to linear terms and a plan of smooths."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from condustat._inputs.covariates import Covariates
from condustat._smooth.axes import Axis, NumberAxis, Position
from condustat._smooth.plan import Plan
from condustat._types import Floats
from condustat.basis._base import check_size, expand
from condustat.basis._features import Features
from condustat.basis._terms import Joined, Products, contrasts
from condustat.basis._variables import Variable, design_variables


class Expansion(NamedTuple):
    linear: Joined
    plan: Plan


@dataclass(frozen=True)
class _Trend(Features):
    """The covariate itself, level beyond the data."""

    position: Position

    def table(self, x: Floats, count: int) -> Floats:
        return self.position(x)[None]


def variables_of(covariates: Covariates, slots: list[Floats]) -> list[Variable]:
    """The variables of a design with one (M, p) array of points for each argument of g."""
    ends = [
        [min(s[:, j].min() for s in slots), max(s[:, j].max() for s in slots)]
        for j in range(len(covariates.names))
    ]
    span, cyclic = np.transpose(ends), covariates.periods > 0
    span[0, cyclic], span[1, cyclic] = 0, covariates.periods[cyclic]
    return design_variables(covariates, slots, span)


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
    if basis is not None:
        linear = expand(basis, variables, flat)
    else:
        trends: dict[int, Features] = {
            v.position: _Trend((v.name,), axis.position)
            for v in variables
            if isinstance(axis := axes.get(v.position), NumberAxis) and axis.period is None
        }
        linear = Joined([Products.additive(trends), *contrasts(variables)])
        check_size(len(linear.names))
        plan = Plan.automatic(axes, names, n_rows) if smooths else plan
    if smooths and not linear.names and not plan.smooths:
        raise ValueError("basis must have a term that varies over the design; got none.")
    return Expansion(linear, plan)
