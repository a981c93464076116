"""The test that all the levels of a category have one intercept. It inverts no covariance."""

from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from condustat._inference.hypotheses import WaldTest
from condustat._sums.within import Levels, ratio
from condustat._types import Codes, Floats


class Agreement(NamedTuple):
    """For each level of several units, the square of its total score and the sum of its units'
    squares, both over its information; and their difference's variance under random signs.
    """

    between: Floats
    within: Floats
    variances: Floats

    @classmethod
    def of(
        cls, levels: Levels, scores: Floats, weights: Floats, units: Codes | None
    ) -> "Agreement":
        information, totals = levels.totals(weights), levels.totals(scores)
        if units is not None:
            cells, owners = levels.crossed(units)
            levels, scores, weights = (
                Levels(owners, levels.size),
                cells.totals(scores),
                cells.totals(weights),
            )
        kept, squares = levels.totals(weights > 0) > 1, np.square(scores)
        between, within = ratio(totals**2, information), ratio(levels.totals(squares), information)
        variances = 2 * (within**2 - ratio(levels.totals(squares**2), information**2))
        return cls(between[kept], within[kept], variances[kept])


def level_test(
    observed: Agreement, spent: float, gain: float = 1.0, freedom: float = np.inf
) -> WaldTest | None:
    """Refer the ratio of the sums to the χ² with its mean and variance. The null fit `spent` some
    of the levels' degrees of freedom, and autocorrelation multiplies the mean by a `gain` that has
    this `freedom`. None if too few levels have several units.
    """
    count, total = len(observed.within), observed.within.sum()
    if count < spent + 0.5:
        return None
    if not total:
        return WaldTest(0.0, count - 1, 1.0)
    left = 1 - spent / count
    dimensions = 2 * left / max(observed.variances.sum() / total**2, 1e-12)
    statistic = float(observed.between.sum() / total / (left * gain))
    pvalue = fdtrc(dimensions, min(freedom, 1e9), statistic)
    return WaldTest(statistic * (count - 1), count - 1, float(pvalue))
