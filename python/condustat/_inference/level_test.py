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

    @property
    def ratio(self) -> float:
        """Near 1 if the levels are alike and their scores independent."""
        return float(self.between.sum() / (self.within.sum() or np.inf))


def level_test(
    observed: Agreement, spent: float, dealt: Agreement | None, gain: float, freedom: float
) -> WaldTest | None:
    """Refer the ratio to the χ² with its mean and variance. Those come from `dealt` rows, if the
    scores of a level depend on each other. The null fit `spent` some of the levels' degrees of
    freedom, and autocorrelation multiplies the mean by a `gain` that has this `freedom`.
    """
    count = len(observed.within)
    if count < spent + 0.5:
        return None
    if not observed.within.any():
        return WaldTest(0.0, count - 1, 1.0)
    mean, variance = 1.0, observed.variances.sum() / observed.within.sum() ** 2
    if dealt is not None and dealt.between.any():
        mean, copies = dealt.ratio, len(dealt.within) / count
        deviations = (dealt.between - mean * dealt.within) / dealt.within.sum()
        variance = deviations @ deviations * (copies + 1)
    left = 1 - spent / count
    dimensions, statistic = (
        2 * mean**2 / max(variance, 1e-12) * left,
        observed.ratio / (mean * left * gain),
    )
    pvalue = fdtrc(dimensions, min(freedom, 1e9), statistic)
    return WaldTest(statistic * (count - 1), count - 1, float(pvalue))
