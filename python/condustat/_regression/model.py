"""A model's terms, and the parameters in which its equations are solved.

The parameters are the level if there is an intercept, the coordinates of the linear terms, and the
coefficients of the smooths.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from condustat._lazy import lazy
from condustat._regression.linear import Linear
from condustat._smooth.plan import Smooth, with_smooths
from condustat._sums.regressors import block_diagonal
from condustat._types import Flags, Floats
from condustat.basis._terms import Terms
from condustat.basis._variables import Columns

# A point with this share of its terms where the design is silent has no prediction interval.
_VISIBLE = 1e-5


class Mirror(NamedTuple):
    """A comparison that depends on the difference between its two points' terms alone."""

    linear: Linear  # of one point
    parameters: Floats  # from the parameters of one point to those of both
    readout: Floats  # likewise, for the coefficients of the linear terms
    offset: float  # Λ(θ) for two equal points


@dataclass(frozen=True)
class Model:
    linear: Linear
    smooths: tuple[Smooth, ...]
    intercept: bool
    mirror: Mirror | None = None

    @lazy
    def names(self) -> list[str]:
        names, seen = list(self.linear.terms.names), Counter[str]()
        for name in self.smooth_of_column:
            names.append(f"{name}[{seen[name]}]")
            seen[name] += 1
        return names

    @lazy
    def smooth_of_column(self) -> list[str]:
        return [smooth.name for smooth in self.smooths for _ in smooth.penalty]

    @property
    def free(self) -> Linear:
        """The linear terms that have coefficients of their own."""
        return self.linear if self.mirror is None else self.mirror.linear

    @property
    def free_parameters(self) -> slice:
        first = int(self.intercept and self.mirror is None)
        return slice(first, first + len(self.free.factor))

    @property
    def offset(self) -> float:
        return 0.0 if self.mirror is None else self.mirror.offset

    def coefficients(self, parameters: Floats, free: Floats) -> Floats:
        """The intercept less `offset`, and each term's coefficient. It is linear in the parameters
        and the `free` terms' coefficients, which may have a column for each of several fits.
        """
        if self.mirror is not None:
            parameters, free = self.mirror.parameters @ parameters, self.mirror.readout @ free
        level = parameters[0] * self.intercept - (self.mirror is None) * self.linear.centre @ free
        return np.concatenate(
            [[level], free, parameters[self.intercept + len(self.linear.factor) :]]
        )

    def restrictions(self, tested: Flags) -> tuple[Flags, Floats]:
        """The free terms among those tested, and the smooths' parameters as rows."""
        free, rest = np.split(tested, [len(self.linear.centre)])
        if self.mirror is not None:
            free = free @ (self.mirror.readout != 0)
            rest = rest @ (
                self.mirror.parameters[
                    self.intercept + len(self.linear.factor) :, self.free_parameters.stop :
                ]
                != 0
            )
        first = self.free_parameters.stop
        return free, np.eye(first + len(rest))[first:][rest]

    def matrix(self, columns: Columns) -> Floats:
        """The (N, r) values of the terms."""
        return np.hstack([self.linear.terms.matrix(columns), self._smooth_matrix(columns)])

    def combine(self, columns: Columns, coef: Floats) -> Floats:
        """`matrix(columns) @ coef`."""
        linear, smooth = np.split(coef, [len(self.linear.centre)])
        total = self.linear.terms.combine(columns, linear)
        if smooth.any():
            total += with_smooths(None, self.smooths, columns, n_jobs=1).times(smooth)
        return total

    def features(self, columns: Columns) -> tuple[Floats, Flags]:
        """The derivatives of Λ(θ) by the parameters, and the points that the design can't reach."""
        linear = self.linear
        centred = linear.terms.matrix(columns) - linear.centre
        level = np.ones((len(centred), int(self.intercept)))
        features = np.hstack([level, centred @ linear.to_coef, self._smooth_matrix(columns)])
        unknown = np.zeros(len(centred), np.bool_)
        if linear.undetermined.size:
            scaled = centred / linear.length
            lost = np.linalg.norm(scaled @ linear.undetermined, axis=1)
            unknown = lost > _VISIBLE * (np.linalg.norm(scaled, axis=1) + 1)
        return features if self.mirror is None else features @ self.mirror.parameters, unknown

    def _smooth_matrix(self, columns: Columns) -> Floats:
        if not self.smooths:
            return np.empty((len(columns[0]), 0))
        return with_smooths(None, self.smooths, columns, n_jobs=1).dense()


def on_two_points(
    linear: Linear,
    smooths: Sequence[Sequence[Smooth]],
    both: Terms,
    order: list[int],
    n_covariates: int,
    intercept: bool,
) -> Model:
    """One point's terms, once for each argument of g. `smooths` has each argument's own names.

    Term j of `both` is number `order[j]` among the first point's terms and then the second's.
    """
    twice = (np.tile(each, 2)[order] for each in (linear.centre, linear.length, linear.spread))
    factor = block_diagonal([linear.factor] * 2)[:, order]
    blurred = np.flatnonzero(
        np.isin(np.array(order, np.intp) % max(len(linear.centre), 1), linear.blurred)
    )
    centre, length, spread = twice
    moved = [
        each._replace(
            functions=tuple(replace(f, column=f.column + n_covariates) for f in each.functions)
        )
        for each in smooths[1]
    ]
    return Model(
        Linear(both, centre, length, spread, factor, blurred), (*smooths[0], *moved), intercept
    )
