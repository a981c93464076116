"""Which category's levels are eliminated from a fit, and samples of whole levels."""

from dataclasses import replace

import numpy as np

from condustat._inputs.covariates import Covariates
from condustat._inputs.data import Data
from condustat._inputs.scales import Categories
from condustat._sums.within import Levels
from condustat._types import Codes, Flags, Indices
from condustat._windows.support import category_cells

# Up to here each level can have a slope and a bend in a product, so a pilot keeps their columns.
_MANY_LEVELS = 61
# Up to here a category's columns cost little, and their leverage is slight beside the noise.
FEW_LEVELS = 12
# Among so many rows of a level, its mean takes little from the slopes.
_ROWS_TOGETHER = 32


def level_counts(covariates: Covariates) -> Indices:
    return np.array([len(covariates.levels(j)) for j in range(len(covariates.names))], np.intp)


def widest_category(covariates: Covariates) -> int | None:
    """The position of the category with the most levels, if those are many."""
    counts = level_counts(covariates)
    return int(counts.argmax()) if counts.max(initial=0) > _MANY_LEVELS else None


def has_small_levels(n_levels: int, n_rows: int) -> bool:
    """A level's mean biases θ by about one part in its rows. With more levels than each has rows,
    that is over one part in √n, and so beyond the noise.
    """
    return n_levels > FEW_LEVELS and n_levels**2 > n_rows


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
    """About one row in `step`, keeping at least so many of a level `together`; and
    the `needed` rows, with others of their levels. The rows' canonical `order` decides the draws.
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
