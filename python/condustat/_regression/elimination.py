"""Which category a fit eliminates, and what it then keeps of each level."""

from dataclasses import replace

import numpy as np

from condustat._additive.frame import ModelFrame
from condustat._additive.plan import MOST_COLUMNS
from condustat._additive.solve import AdditiveFit
from condustat._additive.term import Contrasts, Joined
from condustat._inference.dependence import Dependence
from condustat._inference.freedom import LEAST_FREEDOM_OF_ROWS, moderate
from condustat._inference.level_means import LevelMeans
from condustat._inference.noise import Noise
from condustat._inference.sandwich import RowScores
from condustat._inputs.data import Data
from condustat._regression.first_step import Absorbed, Solved
from condustat._regression.levels import Eliminated, Intercepts
from condustat._regression.model import Model
from condustat._regression.settings import Settings
from condustat._sums.regressors import Regressors
from condustat._sums.within import FEW_LEVELS, Levels, Within, has_small_levels, ratio
from condustat._types import Flags, Floats


def eliminate(settings: Settings, data: Data, terms: Joined) -> tuple[Joined, Eliminated | None]:
    """The absorbed category; or else an ordinary one whose levels are too many for a dense system,
    the clusters, small, or best shrunk by the default basis. The terms come back without its
    contrasts.
    """
    order = 1 if settings.marginal else settings.statistic.order
    absorbed = settings.absorbed(data.covariates)
    found = [part for part in terms.parts if isinstance(part, Contrasts) and part.names]
    if absorbed is not None:
        if np.bincount(data.z[:, absorbed].astype(np.intp)).max() <= order:
            raise ValueError(
                f"{settings.statistic.name} needs levels of at least {order + 1} rows to tell how "
                f"it changes within them, and {data.covariates.names[absorbed]!r} has none."
            )
        return terms, Eliminated(absorbed, [])
    if not found or not settings.fit_intercept:
        return terms, None

    def reasons(part: Contrasts) -> tuple[bool, ...]:
        levels = Levels.of(data.z[:, part.position])
        return (
            levels.size > MOST_COLUMNS,
            data.groups is not None and bool(levels.lie_within(data.groups).all()),
            has_small_levels(levels.size, len(data.z)),
            settings.basis is None and settings.lam != 0 and levels.size > FEW_LEVELS,
        )

    why, _, chosen = max(
        ((reasons(part), len(part.names), part) for part in found), key=lambda each: each[:2]
    )
    counts = np.bincount(data.z[:, chosen.position].astype(np.intp))
    # Where most rows lie in levels that can't inform θ, only dense columns let them share a window.
    if not any(why) or 2 * counts[counts > order].sum() <= len(data.z):
        return terms, None
    at = [part is chosen for part in terms.parts].index(True)
    place = sum(len(part.names) for part in terms.parts[:at])
    rest = Joined(terms.parts[:at] + terms.parts[at + 1 :])
    return rest, Eliminated(chosen.position, chosen.names, place)


def with_intercepts(
    solved: Solved,
    category: Eliminated,
    fit: AdditiveFit,
    frame: ModelFrame,
    dependence: Dependence,
) -> Solved:
    """The fit with its levels' intercepts. The variance of a level that lies within one cluster
    can't be estimated, so it is treated as a random effect, with the variance between levels.

    `dependence` is the user's. The `frame` may have the levels as clusters instead.
    """
    rows, noise, model = fit.rows, solved.noise, solved.model
    assert rows.levels is not None
    assert rows.intercepts is not None
    levels, own = rows.levels, rows.intercepts
    is_known, shares = own.information > 0, levels.totals(rows.weights) / rows.weights.sum()
    pooled = ratio(np.full(levels.size, own.dispersion), own.information)
    variances, freedom, is_silent = _noise_of_levels(rows, dependence, noise, pooled)
    variances *= frame.level_noise
    own = own._replace(dispersion=own.dispersion * frame.level_noise)
    spread = own.between + float(np.median(pooled[is_known]))
    count = np.count_nonzero(is_known)
    is_drawn = ~is_known | (is_silent & (levels.counts > 1) & (dependence.groups is not None))
    variances = np.where(is_drawn, spread, variances)
    freedom = np.where(is_drawn, max(int(count) - 1, 1), freedom)

    # The constant's score lacks those levels' totals.
    totals = np.where(is_drawn, shares * (own.estimates - own.centre), 0)
    if dependence.groups is not None:
        totals = np.bincount(dependence.groups, (totals / levels.counts.clip(min=1))[levels.codes])
    added = totals @ totals * len(totals) / max(len(totals) - 1, 1)
    is_silent |= frame.dependence is not dependence
    added += np.square(shares) @ (variances * (is_silent & ~is_drawn))
    column = noise.gram[0]
    borrowed = added * np.outer(column, column)
    noise = replace(
        noise,
        reported=noise.reported + borrowed,
        robust=noise.robust + borrowed,
        description=dependence.description,
    )

    weights = np.ones(len(levels.codes)) if rows.sample_weight is None else rows.sample_weight
    means = _means_of_terms(model, rows, levels, weights)
    estimates = np.where(is_known, own.estimates, own.centre)
    estimates += (shares > 0) * levels.means(rows.regressors.times(fit.coef) - fit.coef[0], weights)
    intercepts = Intercepts(
        category,
        LevelMeans(estimates, own.information, own.dispersion),
        means,
        variances,
        freedom,
        shares,
    )
    n_idle = np.count_nonzero(levels.totals(rows.weights > 0) < 2)
    return replace(
        solved,
        model=replace(model, intercepts=intercepts),
        noise=noise,
        absorbed=Absorbed(category.position, levels.size, int(n_idle)),
    )


def _noise_of_levels(
    rows: RowScores, dependence: Dependence, noise: Noise, pooled: Floats
) -> tuple[Floats, Floats, Flags]:
    """Each level's variance and its degrees of freedom, and the levels that lie within one unit."""
    assert rows.levels is not None
    assert rows.intercepts is not None
    levels, units = rows.levels, dependence.exact_units
    scores, weights = rows.before_centring(units).values, rows.weights
    if units.labels is not None:
        levels, scores, weights = levels.by_unit(units.labels, scores, weights)
    totals = levels.totals(weights)
    counts = ratio(totals**2, levels.totals(weights**2)).clip(min=1)
    own = ratio(levels.totals(scores**2), (totals * rows.intercepts.units) ** 2)
    variances, freedom = moderate(own, pooled, counts, noise.kurtosis, LEAST_FREEDOM_OF_ROWS)
    return variances * noise.serial_gain[0], freedom, levels.totals(weights > 0) < 2


def _means_of_terms(model: Model, rows: RowScores, levels: Levels, weights: Floats) -> Floats:
    assert model.linear.level_means is not None
    assert isinstance(rows.regressors, Within)
    if not model.smooths:
        return model.linear.level_means
    plain: Regressors = rows.regressors.plain
    sums = plain.raw.sums_by_label(weights, levels.labels, 0, levels.size)
    smooths = ratio(sums, sums[:, :1]) @ plain.transform[:, model.free_parameters.stop :]
    return np.hstack([model.linear.level_means, smooths])
