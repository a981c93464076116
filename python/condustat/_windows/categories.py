"""Which category's levels are eliminated from a fit, and samples of whole levels."""

from dataclasses import replace

import numpy as np

from condustat._inputs.covariates import Covariates
from condustat._inputs.data import Data
from condustat._inputs.scales import Categories
from condustat._sums.within import Levels
from condustat._types import Codes, Flags, Indices
from condustat._windows.support import category_cells

# Up to this many levels, a product of `MOST_IN_PRODUCT` columns has room for a linear and a
# quadratic term for each contrast, so the margins and pilots keep the category as a term.
_MANY_LEVELS = 61
# A subsample keeps this many rows of a level, so that centring them loses little information.
_ROWS_TOGETHER = 32


def level_counts(covariates: Covariates) -> Indices:
    return np.array([len(covariates.levels(j)) for j in range(len(covariates.names))], np.intp)


def widest_category(covariates: Covariates) -> int | None:
    """The position of the category with the most levels, if those are many."""
    counts = level_counts(covariates)
    return int(counts.argmax()) if counts.max(initial=0) > _MANY_LEVELS else None


def with_categories_crossed(data: Data) -> Data:
    """The combinations of all the categories with many levels become the levels of the first.

    Only one category is eliminated, and a window in z holds one combination anyway.
    """
    if len(many := np.flatnonzero(level_counts(data.covariates) > _MANY_LEVELS)) < 2:
        return data
    z, scales = data.z.copy(order="F"), list(data.covariates.scales)
    combinations, z[:, many[0]] = category_cells(z[:, many])
    z[:, many[1:]] = 0
    for j in many:
        scales[j] = Categories(tuple(range(len(combinations) if j == many[0] else 1)))
    return replace(data, z=z, covariates=replace(data.covariates, scales=tuple(scales)))


def sampled_by_level(
    levels: Levels, order: Codes, step: float, needed: Flags, together: int = _ROWS_TOGETHER
) -> Flags:
    """About one row in `step`, by sampling levels and then thinning each to no fewer than about
    `together` rows. The `needed` rows and their levels are always drawn. The rows' canonical
    `order` decides the draws.
    """
    ranks = np.empty(len(order), np.intp)
    ranks[order] = np.arange(len(order))
    thinning = np.clip(levels.counts // together, 1, max(int(step), 1))
    # A level's middle rank stands for its label, which must not matter.
    places = np.argsort(levels.totals(ranks) / levels.counts.clip(min=1))
    is_drawn = np.empty(levels.size, np.bool_)
    is_drawn[places] = np.diff(np.floor(np.cumsum(thinning[places] / step) + 0.5), prepend=0) > 0
    is_drawn |= levels.totals(needed) > 0
    return np.asarray(needed | (is_drawn[levels.codes] & (ranks % thinning[levels.codes] == 0)))
