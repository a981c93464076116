"""Tests of several restrictions at once."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special

from condustat._inference.freedom import moderate
from condustat._inference.noise import Noise
from condustat._inference.sandwich import RowScores, whitening_of
from condustat._inference.serial import Serial
from condustat._inference.units import Units
from condustat._types import Floats

# Variances below this share of the largest are zero but for rounding.
_NO_VARIANCE = 1e-10


class WaldTest(NamedTuple):
    """The result of `UStatRegression.wald_test`.

    Attributes
    ----------
    statistic : float
        About χ² with `df` degrees of freedom under the null hypothesis.
    df : int
        The number of independent restrictions.
    pvalue : float
        It allows for the noise in the covariance, and with splines it also weighs a test of the
        straight trends alone. So it can be far from that χ²'s.
    """

    statistic: float
    df: int
    pvalue: float

    def __repr__(self) -> str:
        return (
            f"Wald test: statistic {self.statistic:.4g} on {self.df} df, p-value {self.pvalue:.3g}"
        )


def wald_statistic(estimates: Floats, covariance: Floats, floor: float) -> tuple[float, Floats]:
    """The statistic, and the directions that count. A variance below `floor` is rounding error.

    A direction without variance is no evidence if its estimate is 0, as for the symmetric terms of
    a comparison. It is decisive otherwise.
    """
    variances, directions = np.linalg.eigh(covariance)
    squares = np.square(estimates @ directions)
    floor = max(floor, _NO_VARIANCE * np.trace(covariance)) or 1.0
    counted = np.maximum(variances, squares) > floor
    return float(np.sum((squares / variances.clip(min=floor))[counted])), directions[:, counted]


def wald_test(estimates: Floats, combinations: Floats, noise: Noise, floor: float) -> WaldTest:
    """Test that some estimates, uncorrelated and of one variance in the working model, are 0."""
    statistic, directions = wald_statistic(
        estimates, combinations @ noise.reported @ combinations.T, floor
    )
    df = directions.shape[1]
    if df == 0:
        return WaldTest(0.0, 0, 1.0)
    if noise.is_unknown(combinations).any():
        raise ValueError("A test needs terms that no single group decides. Test fewer terms.")
    if df > noise.freedom and noise.serial is None:
        raise ValueError(
            f"A test of {df} restrictions needs more than {df} groups; got "
            f"{noise.freedom + 1:.0f} groups. Test fewer terms."
        )
    if noise.serial is not None:  # It gives the directions unequal variances.
        stretch = noise.serial.stretch(combinations.T @ directions)
        directions = np.asarray(np.linalg.solve(stretch, directions.T).T, np.float64)
    estimates, combinations = estimates @ directions, directions.T @ combinations
    robust, pooled = (combinations @ each @ combinations.T for each in (noise.robust, noise.pooled))
    most = noise.most_freedom(combinations, jointly=True)
    units = np.minimum(noise.joint_units(combinations), most + 1)
    total = max(np.trace(robust), floor)
    raised, freedoms = noise.moderate(np.array([total]), np.trace(pooled), units, most)
    if noise.loadings is None:
        raised, freedoms = np.array([total]), most
    freedom = float(freedoms[0])
    if df**2 <= freedom:  # Few enough to invert their covariance (Portnoy, 1988): Hotelling's test.
        robust = robust + np.eye(df) * (raised[0] - np.trace(robust)) / df
        ratio = wald_statistic(estimates, robust, floor)[0] * (freedom - df + 1) / (freedom * df)
        return WaldTest(statistic, df, float(special.fdtrc(df, freedom - df + 1, ratio)))
    # Rao and Scott's (1984) test, with Huynh and Feldt's (1976) count of the dimensions.
    seen = total**2 / max(np.square(robust).sum(), floor**2)
    dimensions = np.clip(((freedom + 1) * seen - 2) / max(freedom - seen, 1e-9), 1, df)
    pvalue = special.fdtrc(dimensions, dimensions * freedom, estimates @ estimates / raised[0])
    return WaldTest(statistic, df, float(pvalue))


def constancy_test(
    rows: RowScores,
    units: Units,
    serial: Serial | None,
    widths: Sequence[int],
    total: Floats | None = None,
) -> WaldTest:
    """A score test that no regressor matters but the first, a constant.

    `rows` holds the residuals about the overall mean. The first `widths[j]` regressors make one
    test, and the tests are `combined`. The `total` score is that of the rows, unless it is given.
    """
    gram = rows.regressors.gram(rows.weights)
    centring = np.eye(len(gram))[:, 1:] - np.eye(len(gram))[:, :1] * gram[0, 1:] / gram[0, 0]
    parts = [centring[:, : width - 1] for width in sorted(set(widths) - {1})]
    if not parts:
        return WaldTest(0.0, 0, 1.0)
    whitenings = [part @ whitening_of(part.T @ gram @ part) for part in parts]
    total = rows.regressors.sums(rows.values) if total is None else total
    return combined(_sign_flip_tests(rows, total, gram, units, serial, whitenings))


def combined(tests: Sequence[WaldTest]) -> WaldTest:
    """The last test, with the p-value that Cauchy's rule (Liu and Xie, 2020) gives them all."""
    pvalues = np.array([test.pvalue for test in tests])
    # A p-value of 1, as from a symmetric design, must not cancel a tiny one.
    held = pvalues.clip(1e-300, max(0.99, pvalues.min()))
    return tests[-1]._replace(
        pvalue=float(np.arctan2(1, np.mean(1 / np.tan(np.pi * held))) / np.pi)
    )


def _sign_flip_tests(
    rows: RowScores,
    total: Floats,
    gram: Floats,
    units: Units,
    serial: Serial | None,
    whitenings: list[Floats],
) -> list[WaldTest]:
    """Refer |Σ score|² to the χ² with the mean and variance that it has when each unit's score
    takes a random sign. Hemerik, Goeman and Finos (2020) draw such signs; the χ² is ours. No
    covariance is inverted, so the test holds its size with few clusters or many small categories.
    """
    regressors, weights = rows.regressors, rows.weights
    # Centring took each unit's share of the weight out of its score.
    shares = weights if units.labels is None else np.bincount(units.labels, weights)
    stretch = 1 / np.sqrt(np.maximum(1 - shares / shares.sum(), 1e-12))
    rows = replace(
        rows, values=rows.values * (stretch[units.labels] if units.labels is not None else stretch)
    )
    form = cache(lambda j: regressors.quadratic(whitenings[j] @ whitenings[j].T))
    covariances, fourths = _unit_moments(rows, units, whitenings, form)
    if not (dispersion := rows.values @ rows.values / rows.variances.sum()):
        return [WaldTest(0.0, each.shape[1], 1.0) for each in whitenings]
    working = gram if rows.sample_weight is None else regressors.gram(rows.variances)
    tests = []
    for j, (each, own, fourth) in enumerate(zip(whitenings, covariances, fourths, strict=True)):
        df, seen = len(own), max(np.trace(own), 1e-300)
        mean, pooled = seen, dispersion * np.vdot(each, working @ each)
        if pooled > seen:
            leverages, squares = rows.variances * form(j), np.square(rows.values) / dispersion
            count = leverages.sum() ** 2 / (leverages @ leverages) / df
            kurtosis = squares @ squares / (rows.variances @ rows.variances)
            mean = moderate(np.array([seen]), pooled, np.array([count]), kurtosis)[0][0]
        dimensions = 1 / max(np.square(own / seen).sum() - fourth / seen / seen, 1e-12)
        score, freedom = total @ each, 1e9
        if serial is not None:
            score = np.asarray(np.linalg.solve(serial.stretch(each), score), np.float64)
            freedom = serial.freedom(each.T, jointly=True).item()
        ratio = score @ score / mean
        pvalue = special.fdtrc(dimensions, freedom, ratio)
        tests.append(WaldTest(float(ratio * df), df, float(pvalue)))
    return tests


def _unit_moments(
    rows: RowScores, units: Units, whitenings: list[Floats], form: Callable[[int], Floats]
) -> tuple[list[Floats], list[float]]:
    """Σ s·sᵀ and Σ |s|⁴ over the units' scores, after each whitening (which has a `form`)."""
    if units.labels is None:
        squares = np.square(rows.values)
        covariance = rows.regressors.gram(squares)
        lengths = (squares * form(j) for j in range(len(whitenings)))
        return [each.T @ covariance @ each for each in whitenings], [float(v @ v) for v in lengths]
    widths = [each.shape[1] for each in whitenings]
    covariances, fourths = [np.zeros((width, width)) for width in widths], [0.0] * len(widths)
    whitened = replace(rows, regressors=rows.regressors.mapped(np.hstack(whitenings)))
    for _, totals in whitened.totals(units.labels, units.size):
        for j, own in enumerate(np.hsplit(totals, np.cumsum(widths)[:-1])):
            covariances[j] += own.T @ own
            fourths[j] += float(np.square(np.einsum("ij,ij->i", own, own)).sum())
    return covariances, fourths
