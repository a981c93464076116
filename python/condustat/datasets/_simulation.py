"""A simulated sample together with the truth behind it."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from condustat._checks import one_of
from condustat._types import Floats, Indices
from condustat.datasets._models import MODELS, Truth
from condustat.datasets._shapes import POLYNOMIALS, Score


class Coefficients(NamedTuple):
    """The true model: link(θ) = intercept + linear·z + quadratic·z², in the units of z.

    Attributes
    ----------
    link : str
        The scale on which θ is a polynomial.
    intercept : float
        The constant term.
    linear, quadratic : ndarray
        One entry for each covariate. For a comparison, those of z1 and then those of z2.
    """

    link: str
    intercept: float
    linear: Floats
    quadratic: Floats


@dataclass(frozen=True, eq=False)
class Simulation:
    """A sample and the exact θ of the law that it came from.

    Attributes
    ----------
    z : ndarray of shape (n,) or (n, p)
        The covariates.
    y : ndarray of shape (n,) or (n, 2)
        The response.
    groups : ndarray of shape (n,) or None
        Cluster labels, or None if the rows are independent.
    """

    z: Floats
    y: Floats
    groups: Indices | None
    _model: str = field(repr=False)
    _score: Score = field(repr=False)

    def theta(self, functional: str, *points: ArrayLike) -> Floats:
        """The true value of a functional.

        Parameters
        ----------
        functional : str
            One of the names that the simulator lists.
        *points : array_like of shape (N,) or (N, p)
            One array for the diagonal, or one for each argument of g.

        Returns
        -------
        ndarray of shape (N,)
        """
        truth = self._truth(functional)
        if len(points) not in (1, truth.n_points):
            allowed = "1 array" if truth.n_points == 1 else f"1 or {truth.n_points} arrays"
            raise ValueError(f"points must be {allowed} for {functional!r}; got {len(points)}.")
        scores = [self._score(self._rows(array)) for array in points]
        if len(scores) == 1:
            scores *= truth.n_points
        return truth.function(*np.broadcast_arrays(*scores))

    def coefficients(self, functional: str) -> Coefficients:
        """The true coefficients, for a flat, linear or quadratic shape.

        They describe θ(z1, z2) for the two comparisons and the diagonal otherwise.

        Parameters
        ----------
        functional : str
            A name that the simulator lists as following the shape.

        Returns
        -------
        Coefficients
        """
        predictor = self._truth(functional).predictor
        if predictor is None or self._score.shape not in POLYNOMIALS:
            raise ValueError(
                f"functional {functional!r} is not a polynomial on the scale of its link in this "
                f"simulation, whose shape is {self._score.shape!r}."
            )
        constant, linear, quadratic = self._score.polynomial()
        slopes = np.repeat(predictor.slopes, self._score.n_covariates)
        intercept = predictor.intercept + constant * sum(predictor.slopes)
        return Coefficients(predictor.link, intercept, linear * slopes, quadratic * slopes)

    def _truth(self, functional: str) -> Truth:
        truths = MODELS[self._model].truths
        one_of("functional", functional, tuple(truths))
        return truths[functional]

    def _rows(self, points: ArrayLike) -> Floats:
        rows = np.asarray(points, dtype=np.float64)
        p = self._score.n_covariates
        if rows.ndim < 2 and (p == 1 or rows.size == p):
            return rows.reshape(-1, p)
        if rows.ndim != 2 or rows.shape[1] != p:
            raise ValueError(f"points must have shape (N, {p}); got {rows.shape}.")
        return rows
