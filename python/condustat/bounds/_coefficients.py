"""Theorem 6: the error of the Lasso coefficients."""

from dataclasses import dataclass
from math import factorial, sqrt

import numpy as np
from numpy.typing import ArrayLike

from condustat import _checks
from condustat._types import Floats
from condustat.bounds._bound import Bound
from condustat.bounds._setting import Setting
from condustat.bounds._tails import (
    allowed_failure,
    denominator_tail,
    effective_size,
    numerator_tail,
)

_CONDITION = "Condition (5) of Theorem 6 needs"


@dataclass(frozen=True, repr=False, kw_only=True)
class CoefficientBound(Bound):
    """A `Bound` whose `error` limits |β̂ − β|₂, with the rest of what holds on the same event.

    Attributes
    ----------
    lam : float
        The penalty γ·t with which the model must be fitted.
    prediction_error : float
        The limit on the root mean square of ψ·(β̂ − β) over the design rows.
    first_step_error : float
        The limit on |θ̂ − θ| at every design row. `link_slope` must hold this far from θ.
    sparsity : int
        The s of the theorem.
    """

    lam: float
    prediction_error: float
    first_step_error: float
    sparsity: int

    def norm_error(self, q: float) -> float:
        """The limit on the q-norm of β̂ − β, for q from 1 to 2."""
        if not 1 <= _checks.positive_number("q", q) <= 2:
            raise ValueError(f"q must be a number from 1 to 2; got {q!r}.")
        return float(self.error * (16 * self.sparsity) ** (1 / q - 1 / 2))


def coefficient_error(
    n: int,
    setting: Setting,
    design_matrix: ArrayLike,
    *,
    sparsity: int,
    link_slope: float,
    probability: float | None = None,
    t: float | None = None,
    gamma: float = 4.0,
    kappa: float | None = None,
) -> CoefficientBound:
    """Theorem 6: how far the coefficients of criterion (3) are from the true ones.

    It applies to `UStatRegression` with ``adaptive=False, fit_intercept=False, standardize=False``
    and the `lam` that it returns.

    Parameters
    ----------
    n : int
        The number of rows.
    setting : Setting
        As for `estimate_error`, with constants that hold at every design tuple.
    design_matrix : array_like of shape (M, r)
        The basis at the design tuples, as from `UStatRegression.design_matrix`. It gives M, C_ψ
        and the restricted eigenvalue.
    sparsity : int
        The most coefficients that aren't zero in the true model.
    link_slope : float
        A bound on the link's derivative (Assumption 9) within `first_step_error` of every θ of
        the design. It is 1 for the identity.
    probability : float, optional
        The probability with which the bound must hold. t is the least that gives it and meets
        condition (5).
    t : float, optional
        In place of `probability`, the paper's t.
    gamma : float
        The penalty is γ·t. At least 4.
    kappa : float, optional
        κ(s, 3), if a larger value than `restricted_eigenvalue` is known.

    Returns
    -------
    CoefficientBound

    Raises
    ------
    ValueError
        If the bandwidth breaks condition (5), the restricted eigenvalue may be 0, or n is too
        small for `probability`.
    """
    size = effective_size(n, setting)
    failure = allowed_failure(probability, t=t)
    matrix = _read_matrix(design_matrix)
    sparsity = _checks.integer("sparsity", sparsity, 1, matrix.shape[1])
    link_slope = _checks.positive_number("link_slope", link_slope)
    if (gamma := _checks.positive_number("gamma", gamma)) < 4:
        raise ValueError(f"Theorem 6 needs gamma >= 4; got {gamma}.")
    kappa = _kappa(matrix, sparsity, kappa)
    _check_denominator_bias(setting)

    n_tuples, tail = len(matrix), numerator_tail(setting)
    c_psi = float(np.abs(matrix).max())
    c8 = c_psi * link_slope * (1 + setting.c4 * setting.density_floor / 2)
    least_t = 2 * c8 * setting.estimate_bias
    thin = n_tuples * denominator_tail(setting).failure(size, setting.density_floor / 4)
    if failure is None:
        if (t := _checks.positive_number("t", t)) < least_t:
            raise ValueError(
                f"{_CONDITION} h^alpha <= t / (2 * C5 * C8), so t >= {least_t:.4g}; "
                f"got t = {t:.4g}. "
                "Use a smaller bandwidth or a larger t."
            )
    elif thin < failure:
        t = max(least_t, 2 * c8 * tail.deviation(size, (failure - thin) / n_tuples))
    else:
        raise ValueError(
            f"Theorem 6 reaches a probability of at most {max(1 - thin, 0):.4g} with n = {n:,}, "
            f"for its bound on the denominators; got probability = {probability}."
        )

    prediction_error = 4 * (gamma + 1) * t * sqrt(sparsity) / kappa
    return CoefficientBound(
        "Theorem 6",
        "|beta_hat - beta|_2",
        prediction_error / kappa,
        min(thin + n_tuples * tail.failure(size, t / (2 * c8)), 1.0),
        lam=gamma * t,
        prediction_error=prediction_error,
        first_step_error=t / (c_psi * link_slope),
        sparsity=sparsity,
    )


def restricted_eigenvalue(design_matrix: ArrayLike, sparsity: int, cone: float = 3.0) -> float:
    """A lower bound on the restricted eigenvalue κ(s, c0) of a design.

    κ is the least ratio of the root mean square of Xδ to |δ|₂, over the δ whose 1-norm outside
    some s entries is at most c0 times that inside. Finding it is NP-hard. This is the larger of
    two certain bounds: the least singular value of X/√M, and one from the Gram matrix's largest
    off-diagonal entry, which can be positive with more columns than rows.

    Parameters
    ----------
    design_matrix : array_like of shape (M, r)
        X, the basis at the design tuples, as from `UStatRegression.design_matrix`.
    sparsity : int
        s.
    cone : float
        c0. Theorem 6 uses 3.

    Returns
    -------
    float
        0 if neither bound is positive.
    """
    matrix = _read_matrix(design_matrix)
    n_rows, n_terms = matrix.shape
    sparsity = _checks.integer("sparsity", sparsity, 1, n_terms)
    cone = _checks.positive_number("cone", cone)
    scaled = matrix / sqrt(n_rows)
    # Subtracting the rounding error keeps a singular design from passing as a regular one.
    rounding = max(matrix.shape) * np.finfo(np.float64).eps
    singular = np.linalg.svd(scaled, compute_uv=False)
    spectral = singular[-1] - rounding * singular[0] if n_rows >= n_terms else 0.0
    # In the cone |δ|₁² ≤ (1 + c0)²·s·|δ|₂², which limits what the off-diagonal entries remove.
    gram = scaled.T @ scaled
    squares = np.diag(gram)
    coherence = np.abs(gram - np.diag(squares)).max() + rounding * squares.max()
    incoherent = squares.min() - (1 + cone) ** 2 * sparsity * coherence
    return float(max(spectral, sqrt(max(incoherent, 0.0))))


def _check_denominator_bias(setting: Setting) -> None:
    if setting.denominator_bias > setting.density_floor / 4:
        power = setting.density_floor * factorial(setting.alpha) / (4 * setting.c_k_alpha)
        raise ValueError(
            f"{_CONDITION} c_k_alpha * h^alpha/alpha! <= f_min^k / 4, so a bandwidth of at most "
            f"{power ** (1 / setting.alpha):.4g}; got {setting.bandwidth}."
        )


def _kappa(matrix: Floats, sparsity: int, given: float | None) -> float:
    if given is None:
        if (kappa := restricted_eigenvalue(matrix, sparsity)) > 0:
            return kappa
        raise ValueError(
            "Theorem 6 needs the restricted eigenvalue condition RE(s, 3), which can't be shown "
            "for this design_matrix: its columns are collinear. Drop terms, add design points "
            "or give kappa."
        )
    # Each unit vector is in the cone.
    ceiling = sqrt(np.square(matrix).mean(axis=0).min())
    if (kappa := _checks.positive_number("kappa", given)) > ceiling * (1 + 1e-12):
        raise ValueError(
            f"kappa must be at most {ceiling:.4g}, the least root mean square of a column of "
            f"design_matrix; got {given}."
        )
    return kappa


def _read_matrix(design_matrix: ArrayLike) -> Floats:
    try:
        matrix = np.asarray(design_matrix, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise TypeError(f"design_matrix must be an (M, r) array of numbers: {error}") from error
    if matrix.ndim != 2 or matrix.size == 0:
        raise ValueError(f"design_matrix must have shape (M, r), not empty; got {matrix.shape}.")
    if bad := np.count_nonzero(~np.isfinite(matrix)):
        raise ValueError(f"design_matrix must be finite; got {bad} values that aren't.")
    return matrix
