"""What the splines leave of a mean, by a small network or by the user's regressor."""

from typing import Any, NamedTuple

import numpy as np

from condustat._additive.axes import NumberAxis
from condustat._additive.solve import AdditiveFit
from condustat._inference.dependence import Dependence
from condustat._margins.fitter import MarginFitter
from condustat._margins.network import fit_network
from condustat._sums.within import Within
from condustat._types import Codes, Floats

# Budgets of the network.
_MOST_COVARIATES, _MOST_ROWS = 8, 1 << 13

# A series is held out in so many stretches, which hide most of each other's noise.
_FOLDS, _STRETCHES = 5, 50


class Learnt(NamedTuple):
    values: Floats  # at every row
    leverages: Floats | float = 0.0  # at the pilot's rows


def by_network(fitter: MarginFitter, location: AdditiveFit, response: Floats) -> Learnt | None:
    """Its inputs are the splines' fit, and the covariates that go most with y or with the size of
    the residuals. A category enters by its mean of y.
    """
    if len(fitter.covariates) < 2:
        return None
    residuals, weights = response - location.fitted, location.rows.weights

    def inputs_of(j: int, column: Floats) -> Floats:
        if isinstance(axis := fitter.covariates[j], NumberAxis):
            return axis.position(column)
        codes = fitter.columns[j].astype(np.intp)
        totals, counts = (np.bincount(codes, each, axis.n_values) for each in (response, None))
        return np.asarray((totals / counts.clip(min=1))[column.astype(np.intp)])

    @np.errstate(all="ignore")
    def relevance(j: int) -> float:
        x = inputs_of(j, fitter.columns[j])
        pairs = (x, response), (np.square(x - x.mean()), np.square(residuals))
        return float(np.nansum([np.corrcoef(*pair)[0, 1] ** 2 for pair in pairs]))

    chosen = [*fitter.covariates]
    if len(chosen) > _MOST_COVARIATES:
        chosen = sorted(chosen, key=relevance)[-_MOST_COVARIATES:]
    step = -(-len(response) // _MOST_ROWS)
    rows = fitter.order[step // 2 :: step] if step > 1 else slice(None)
    x = location.rows.regressors
    fitted = x.plain.times(location.coef) if isinstance(x, Within) else location.fitted
    table = np.array([*(inputs_of(j, fitter.columns[j][rows]) for j in chosen), fitted[rows]])
    network = fit_network(table, residuals[rows], weights[rows], location.design_effect)
    if network is None:
        return None
    leverages = np.zeros(len(response))
    leverages[rows] = network.leverages
    table = np.array(
        [*(inputs_of(j, fitter.all_columns[j]) for j in chosen), fitter.predict(location)]
    )
    return Learnt(network(table), leverages)


def by_regressor(
    regressor: Any, fitter: MarginFitter, location: AdditiveFit, response: Floats
) -> Learnt | None:
    """Each row's prediction comes from a clone that never saw its fold. They are scaled to fit the
    residuals best, so a regressor that finds nothing adds no noise.
    """
    from sklearn.base import clone

    if not fitter.covariates:
        return None
    features = []
    for j, axis in fitter.covariates.items():
        column = fitter.all_columns[j]
        is_number = isinstance(axis, NumberAxis)
        features += [column] if is_number else [column == code for code in range(axis.n_values)]
    table, order = np.array(features, np.float64).T, fitter.order
    residuals, weights = response - location.fitted, location.rows.weights
    folds, every_fold = _folds(fitter.frame.dependence, order), np.zeros(len(table), np.uint32)
    every_fold[fitter.rows] = folds
    predictions, unit = np.zeros(len(table)), residuals.std() or 1.0
    for fold in np.unique(folds):
        rows, model = order[((folds != fold) & (weights > 0))[order]], clone(regressor)
        # Without a seed, the same call would give other numbers each time.
        unseeded = [k for k, v in model.get_params().items() if v is None and "random_state" in k]
        model.set_params(**dict.fromkeys(unseeded, 0))
        model.fit(table[fitter.rows][rows], residuals[rows] / unit)
        predictions[every_fold == fold] = np.ravel(model.predict(table[every_fold == fold]))
    own = predictions[fitter.rows]
    if (gain := weights @ (own * residuals)) <= 0:
        return None
    return Learnt(predictions * gain / (weights @ np.square(own)))


def _folds(dependence: Dependence, order: Codes) -> Codes:
    """Clusters and stretches of time stay whole."""
    if dependence.time is not None:
        units = dependence.time * min(_STRETCHES / (dependence.time.max() + 1), 1)
    elif dependence.groups is not None:  # In the order of their first rows, whatever their labels.
        firsts = np.unique(dependence.groups[order], return_index=True)[1]
        units = np.argsort(np.argsort(firsts))[dependence.groups]
    else:
        units = np.argsort(order)
    return np.asarray(units.astype(np.uint32) % _FOLDS)
