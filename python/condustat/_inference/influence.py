"""Covariances of kernel estimates, from their influence values."""

import numpy as np

from condustat._inference.dependence import Units
from condustat._sums.sample import Sample
from condustat._sums.step import FirstStep
from condustat._types import Floats


def combination_covariance(step: FirstStep, sample: Sample, units: Units, maps: Floats) -> Floats:
    """The covariance of `step.value @ maps`. The sample's groups are the labels of the units."""
    if units.strata is None:
        return step.project(maps) * units.inflation
    strata, scores = units.stratum_of_unit(), step.scores(maps)
    if units.labels is None:
        strata = strata[sample.original_rows]
    of_squares, of_total = units.stratum_factors()
    totals = np.column_stack([np.bincount(strata, column) for column in scores.T])
    return np.asarray((scores.T * of_squares[strata]) @ scores - (totals.T * of_total) @ totals)
