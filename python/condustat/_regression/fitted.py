"""A fitted model: its predictions, intervals and tests."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from condustat._checks import probability
from condustat._links import Link
from condustat._regression.inference import Inference, WaldTest, limits
from condustat._regression.reach import Reach
from condustat._regression.response import Edge
from condustat._regression.selection import Penalised
from condustat._types import Flags, Floats
from condustat.basis._terms import Terms, chunks
from condustat.basis._variables import Columns


class Unpenalised(NamedTuple):
    """A basis with the inference of its least-squares fit."""

    terms: Terms
    inference: Inference


@dataclass(frozen=True)
class Fitted:
    """`chosen` holds the model's terms, `reference` gives the intervals for θ, and `constancy`
    the test that θ is constant. With a given basis, all three are the same fit.
    """

    link: Link
    penalised: Penalised
    lam: float
    intercept: float
    coef: Floats
    chosen: Unpenalised
    reference: Unpenalised
    constancy: Inference
    reach: Reach
    bounds: tuple[float, float] | None  # of Λ(θ), to keep the default basis from straying
    n_slots: int
    edge: Edge

    def predict(self, points: tuple[Any, ...]) -> Floats:
        columns = self._columns(points)
        theta = np.empty(len(columns[0]))
        for rows, part in chunks(columns):
            eta = self.chosen.terms.combine(part, self.coef)
            eta += self.intercept
            theta[rows] = self.link.inverse(eta if self.bounds is None else eta.clip(*self.bounds))
        return theta

    def predict_interval(self, points: tuple[Any, ...], confidence_level: float) -> Floats:
        probability("confidence_level", confidence_level)
        terms, inference = self.reference
        everything = np.ones(len(terms.names), np.bool_)
        refit = inference.refit(everything)
        freedom = inference.precision.pointwise(inference.problem.span(everything).left)
        columns = self._columns(points)
        ends = np.empty((len(columns[0]), 2))
        for rows, part in chunks(columns):
            eta = limits(*refit.at(terms.matrix(part)), freedom, confidence_level)
            with np.errstate(over="ignore"):
                ends[rows] = np.reshape(self.link.inverse(eta.ravel()), (-1, 2))
        ends.sort(axis=1)  # A link may decrease.
        ends[ends[:, 0] < self.edge.below, 0] = self.link.domain[0]
        ends[ends[:, 1] > self.edge.above, 1] = self.link.domain[1]
        return ends

    def inferred(self) -> tuple[Floats, Floats, Floats]:
        """The refit on the selected terms: estimates, standard errors and degrees of freedom.

        The intercept comes first.
        """
        inference = self.chosen.inference
        kept = (self.coef != 0) | ((self.lam == 0) & inference.problem.factor.any(axis=0))
        refit = inference.refit(kept)
        estimates, stderr = refit.estimates()
        stderr[1:][~kept] = np.nan
        freedom = np.full(len(stderr), inference.precision.count())
        for j in np.flatnonzero(kept):
            freedom[j + 1] = inference.precision.joint(refit.directions[:, [j]])
        return estimates, stderr, freedom

    def conf_int(self, confidence_level: float) -> Floats:
        """Intervals for the intercept, and then for each coefficient."""
        return limits(*self.inferred(), confidence_level)

    def wald_test(self, terms: Any) -> WaldTest:
        if terms is None:
            varying = self.constancy.problem.spread > 0
            return self.constancy.test(varying, ~varying)
        tested = _flags(terms, self.chosen.terms.names)
        problem = self.chosen.inference.problem
        if len(problem.span(~tested).values) == len(problem.span(tested | ~tested).values):
            raise ValueError(
                f"terms must add something to the rest of the basis; got {terms!r}, which the "
                "other terms reproduce on the design. Test the collinear terms together."
            )
        return self.chosen.inference.test(tested, ~tested)

    def _columns(self, points: tuple[Any, ...]) -> Columns:
        if len(points) != self.n_slots:
            wanted = "1 set of points, z, as its design is diagonal"
            if self.n_slots > 1:
                wanted = f"{self.n_slots} sets of points, z1 to z{self.n_slots}"
            raise TypeError(f"This model predicts from {wanted}; got {len(points)}.")
        names = ["z"] if self.n_slots == 1 else [f"z{slot + 1}" for slot in range(self.n_slots)]
        slots = [self.reach.covariates.encode(*pair) for pair in zip(points, names, strict=True)]
        if len({len(slot) for slot in slots} - {1}) > 1:
            raise ValueError(
                f"{' and '.join(names)} must have the same length, or be single points; got "
                f"{[len(slot) for slot in slots]}."
            )
        columns = np.broadcast_arrays(*(column for slot in slots for column in slot.T))
        self.reach.check(columns)
        return columns


def _flags(terms: Any, names: list[str]) -> Flags:
    """Mark the terms given by name or by position."""
    asked = [terms] if isinstance(terms, str | Integral) else list(terms)
    tested = np.zeros(len(names), np.bool_)
    for term in asked:
        if (
            isinstance(term, Integral)
            and not isinstance(term, bool)
            and 0 <= int(term) < len(names)
        ):
            tested[int(term)] = True
        elif isinstance(term, str) and term in names:
            tested |= [name == term for name in names]
        else:
            raise ValueError(f"terms must hold positions or names from {names}; got {term!r}.")
    if not asked:
        raise ValueError("terms must name at least one term, or be None; got none.")
    return tested
