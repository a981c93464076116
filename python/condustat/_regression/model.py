"""A model's terms, and the parameters in which its equations are solved.

The parameters are the constant if there is an intercept, the coordinates of the linear terms, and
the coefficients of the smooths.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from condustat._additive.plan import Smooth
from condustat._additive.term import Difference, Joined, Term, Uses, chunks
from condustat._lazy import lazy
from condustat._regression.levels import Intercepts
from condustat._regression.linear import Linear
from condustat._sums.regressors import block_diagonal
from condustat._types import Columns, Flags, Floats
from condustat._warnings import warn


class Mirror(NamedTuple):
    """A comparison that depends on the difference between its two points' terms alone."""

    linear: Linear  # of one point
    parameters: Floats  # from the parameters of one point to those of both
    readout: Floats  # likewise, for the coefficients of the linear terms


@dataclass(frozen=True)
class Model:
    linear: Linear
    smooths: tuple[Smooth, ...]
    intercept: bool
    mirror: Mirror | None = None
    offset: float = 0.0  # Λ(θ) for two equal points, if their difference alone matters
    intercepts: Intercepts | None = None  # of the levels of an eliminated category

    @lazy
    def terms(self) -> Term:
        """The linear terms, and then the smooths."""
        linear = self.linear.terms
        if isinstance(linear, Difference):
            return replace(linear, terms=Joined([linear.terms, *self.smooths]))
        return Joined([linear, *self.smooths])

    @property
    def names(self) -> list[str]:
        return self.terms.names

    @lazy
    def smooth_of_column(self) -> list[str]:
        return [smooth.name for smooth in self.smooths for _ in smooth.penalty]

    @property
    def free(self) -> Linear:
        """The linear terms that have coefficients of their own."""
        return self.linear if self.mirror is None else self.mirror.linear

    @property
    def free_parameters(self) -> slice:
        first = int(self.has_level)
        return slice(first, first + len(self.free.factor))

    @property
    def has_level(self) -> bool:
        """Whether the intercept is estimated."""
        return self.intercept and self.mirror is None

    @lazy
    def uses(self) -> Uses:
        return self.terms.uses

    def involving(self, positions: Iterable[int]) -> Flags:
        """The terms that may depend on any of these variables."""
        asked = set(positions)
        return np.array([bool(asked if e is None else asked & e) for e in self.uses], np.bool_)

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

    def features(self, columns: Columns) -> tuple[Floats, Flags]:
        """The derivatives of Λ(θ) by the parameters, and the points that the design can't reach."""
        return self.by_parameters(np.ones(len(columns[0])), self.matrix(columns))

    def matrix(self, columns: Columns) -> Floats:
        """The derivatives of Λ(θ) by the terms' coefficients."""
        matrix, own = self.terms.matrix(columns), self.intercepts
        return matrix if own is None else matrix - own.means[own.codes(columns)]

    def blank(self, predictions: Floats, columns: Columns) -> None:
        """Put NaN at the points that the design can't reach, and say why."""
        involved = np.zeros(len(self.linear.centre), np.bool_)
        for rows, part in chunks(columns):
            terms = self.matrix(part)[:, : len(involved)]
            unreached = self.linear.unreached(np.ones(len(terms)), terms)
            predictions[rows][unreached.any(axis=1)] = np.nan
            involved |= unreached.any(axis=0)
        if involved.any():
            count = f"{np.isnan(predictions).sum():,} of {len(predictions):,}"
            warn(f"{count} predictions are NaN, because {self.linear.blame(involved)}")

    def by_parameters(self, level: Floats, terms: Floats) -> tuple[Floats, Flags]:
        """The same for any quantities, from their derivatives by the intercept and coefficients."""
        linear, count = self.linear, len(self.linear.centre)
        centred = terms[:, :count] - level[:, None] * linear.centre
        parts = level[:, None][:, : self.intercept], centred @ linear.to_coef, terms[:, count:]
        features = np.hstack(parts)
        unknown = np.asarray(linear.unreached(level, terms[:, :count]).any(axis=1))
        return features if self.mirror is None else features @ self.mirror.parameters, unknown


def on_differences(
    linear: Linear, smooths: tuple[Smooth, ...], n_covariates: int, offset: float
) -> Model:
    """The probabilistic index model, with one coefficient for each term of a point."""
    terms = Difference(linear.terms, n_covariates)
    return Model(
        replace(linear, terms=terms, centre=0 * linear.centre), smooths, False, None, offset
    )


def on_two_points(
    linear: Linear,
    smooths: Sequence[Sequence[Smooth]],
    both: Term,
    order: list[int],
    n_covariates: int,
    intercept: bool,
) -> Model:
    """One point's terms, once for each argument of g. `smooths` has each argument's own names.

    Term j of `both` is number `order[j]` among the first point's terms and then the second's.
    """
    twice = (np.tile(each, 2)[order] for each in (linear.centre, linear.length, linear.spread))
    factor = block_diagonal([linear.factor] * 2)[:, order]
    ill_conditioned = np.flatnonzero(
        np.isin(np.array(order, np.intp) % max(len(linear.centre), 1), linear.ill_conditioned)
    )
    centre, length, spread = twice
    moved = [
        replace(
            each,
            functions=tuple(replace(f, column=f.column + n_covariates) for f in each.functions),
        )
        for each in smooths[1]
    ]
    return Model(
        Linear(both, centre, length, spread, factor, ill_conditioned),
        (*smooths[0], *moved),
        intercept,
    )
