"""The automatic bandwidth of `estimate`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from condustat._support import check_covariates
from condustat._types import Floats

if TYPE_CHECKING:
    from condustat._first_step import Options, Sample
    from condustat._functionals import Statistic


def choose_bandwidth(
    statistics: Sequence[Statistic],
    sample: Sample,
    points: Floats,
    on_tuples: bool,
    options: Options,
) -> Floats:
    """Return a bandwidth at the usual rate, on the scale of each covariate."""
    check_covariates(sample)
    smooth = ~sample.covariates.exact
    rate = sample.n_rows ** (-1 / (4 + smooth.sum()))
    return np.where(smooth, 2 * sample.data.z.std(axis=0) * rate, 0.0)
