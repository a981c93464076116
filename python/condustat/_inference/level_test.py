"""Tests that all the levels of a category have one intercept. Neither inverts a covariance."""

import numpy as np
from scipy.special import fdtrc, stdtr

from condustat._inference.hypotheses import WaldTest
from condustat._sums.within import Levels, ratio
from condustat._types import Codes, Floats


def agreement_of_units(
    levels: Levels,
    scores: Floats,
    weights: Floats,
    units: Codes | None,
    spent: float,
    gain: tuple[float, float],
) -> WaldTest | None:
    """Set the squares of the levels' total scores against those of their units, and refer the ratio
    to the χ² with its mean and variance under random signs. None if too few have several units.

    The null fit `spent` some degrees of freedom. `gain` is `Noise.serial_gain`.
    """
    information, totals = levels.totals(weights), levels.totals(scores)
    if units is not None:
        levels, scores, weights = levels.by_unit(units, scores, weights)
    information *= levels.totals(weights > 0) > 1
    if (count := int(np.count_nonzero(information))) < spent + 0.5:
        return None
    squares = np.square(scores)
    within = ratio(levels.totals(squares), information)
    if not (total := within.sum()):
        return WaldTest(0.0, count - 1, 1.0)
    products = within @ within - ratio(levels.totals(squares**2), information**2).sum()
    left = 1 - spent / count
    statistic = float(ratio(totals**2, information).sum() / (total * left * gain[0]))
    pvalue = fdtrc(left / max(products / total**2, 1e-12), min(gain[1], 1e9), statistic)
    return WaldTest(statistic * (count - 1), count - 1, float(pvalue))


def agreement_of_halves(halves: Floats, weights: Floats, spent: float) -> WaldTest | None:
    """Student's test that the (splits, 2, levels) scores of independent halves have a positive
    product. The scores are centred, or 0 if unknown. None if too few are known.
    """
    products = (halves[:, 0] * halves[:, 1]).sum(axis=0)
    is_known = halves.all(axis=1).any(axis=0)
    if (count := int(is_known.sum())) < spent + 2:
        return None
    products, shares = products[is_known], weights[is_known] / weights[is_known].sum()
    mean, freedom = shares @ products, min(1 / (shares @ shares), count - spent)
    score = mean / (np.linalg.norm(shares * (products - mean)) or np.inf)
    statistic = max(count - 1 + score * np.sqrt(2 * (count - 1)), 0)  # on the scale of a χ²
    return WaldTest(float(statistic), count - 1, float(stdtr(freedom, -score)))
