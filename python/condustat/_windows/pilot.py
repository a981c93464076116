"""A penalised spline through the pseudo-values, for kernel estimates to take settings from."""

from dataclasses import replace

import numpy as np

from condustat import _core
from condustat._additive.axes import Axis, NumberAxis
from condustat._additive.bins import fit_in_bins, quantile_index
from condustat._additive.blas import ONE_BLAS_THREAD
from condustat._additive.frame import ModelFrame
from condustat._additive.plan import FEW_COVARIATES, Plan, axes_of, columns_of
from condustat._additive.response import Response
from condustat._additive.solve import AdditiveFit
from condustat._functionals.built_ins import BUILT_INS
from condustat._functionals.statistic import Statistic
from condustat._inference.dependence import Dependence
from condustat._inference.influence import UNCORRELATED, SerialFactors
from condustat._inference.units import Units
from condustat._inputs.data import Data
from condustat._links import LINKS
from condustat._sums.local import Options
from condustat._sums.regressors import Regressors
from condustat._sums.within import Levels
from condustat._types import Floats
from condustat._windows.categories import widest_category, with_categories_crossed
from condustat._windows.pseudo_values import UndefinedError, pseudo_values
from condustat._windows.resize import is_costly
from condustat._windows.support import LEAST_UNITS, TIED_ROWS

# In standard errors.
_TOLERANCE = 1.0

# Sampled tuples for each row. With far fewer, Monte Carlo error would hide the autocorrelation.
_TUPLES_PER_ROW = 1000


def pilot_fit(
    statistic: Statistic, data: Data, options: Options, n_jobs: int | None
) -> AdditiveFit | None:
    """θ on the diagonal, with y as it is. None if the pseudo-values are undefined or all equal."""
    data = with_categories_crossed(data)
    columns, axes = _axes(data)
    if (response := _response(statistic, data, columns, axes, options, n_jobs)) is None:
        return None
    levels = None
    if (j := widest_category(data.covariates)) in axes and j is not None:
        levels = Levels.of(columns[j])
        del axes[j]
    constant, bins = Regressors.constant(len(data.z), n_jobs), None
    frame = ModelFrame(columns, constant, Dependence.of(data), data.sample_weight, levels=levels)
    plan = replace(Plan.automatic(axes, data.covariates.names, len(data.z)), trends=True)
    if len(axes) == 1 and isinstance(axis := next(iter(axes.values())), NumberAxis):
        bins = quantile_index(frame, plan, axis)[1]
    return fit_in_bins(frame, response, LINKS["identity"], plan, _TOLERANCE, bins, True)[2]


def mean_rank(data: Data, column: int, n_jobs: int | None) -> tuple[Statistic, Data]:
    """The mean of y's ranks, as a proxy for a comparison, which is constant on the diagonal."""
    ranks = _core.midranks(np.ascontiguousarray(data.y[:, column]), n_jobs) / len(data.y)
    return BUILT_INS["mean"], replace(data, y=ranks[:, None], y_names=("rank",))


def serial_factors(
    statistic: Statistic, data: Data, units: Units, options: Options, n_jobs: int | None
) -> SerialFactors:
    """What autocorrelation multiplies a sum of the `units`' squared scores by. A narrow window
    gets the largest factor among the pilot's terms in one covariate.
    """
    if data.time is None:
        return UNCORRELATED
    if is_comparison := statistic.comparison:
        statistic, data = mean_rank(data, 0, n_jobs)
    with ONE_BLAS_THREAD:
        fit = pilot_fit(statistic, data, _within_budget(statistic, len(data.y), options), n_jobs)
        if fit is None:
            return UNCORRELATED
        gains, errors, sharing = Dependence.of(data).gains(fit.rows, units)
    terms = [own for smooth, own in columns_of(fit.plan, len(gains)) if len(smooth.key) == 1]
    slowest = max(terms, key=lambda own: gains[own].mean(), default=slice(1))
    local, local_error = gains[slowest].mean(), errors[slowest].mean()
    # The noise that all rows share cancels in a comparison.
    overall = local if is_comparison else gains[0]
    return SerialFactors(local, overall, sharing, (local_error, errors[0]))


def _within_budget(statistic: Statistic, n_rows: int, options: Options) -> Options:
    """Pseudo-values come from windows of about n^(2/3) rows, however short the user's are."""
    exact, rows = replace(options, n_tuples=None), n_rows ** (2 / 3)
    can_sample = is_costly(statistic, exact, False) and not statistic.cuts
    if can_sample and rows ** (statistic.order - 1) > _TUPLES_PER_ROW:
        return replace(options, n_tuples=round(_TUPLES_PER_ROW * rows), rng=0)
    return exact


def _response(
    statistic: Statistic,
    data: Data,
    columns: list[Floats],
    axes: dict[int, Axis],
    options: Options,
    n_jobs: int | None,
) -> Response | None:
    places = (
        []
        if statistic.is_linear
        else [_approximate_quantiles(a, columns[j], n_jobs) for j, a in axes.items()]
    )
    dimension = min(max(len(places), 1), FEW_COVARIATES)
    try:
        response = pseudo_values(
            statistic, data, Dependence.of(data), places, dimension, options, n_jobs
        )
    except UndefinedError:
        return None
    return None if response.values.min() == response.values.max() else response


def _axes(data: Data) -> tuple[list[Floats], dict[int, Axis]]:
    has_tails = ~data.covariates.exact & (data.covariates.periods == 0)
    pairs = zip(data.z.T, has_tails, strict=True)
    columns = [_winsorised(z) if tails else np.ascontiguousarray(z) for z, tails in pairs]
    return columns, axes_of(columns, data.covariates)


def _winsorised(column: Floats) -> Floats:
    """Clip the few most extreme values, which could stretch a spline over empty space."""
    tail = min(TIED_ROWS, len(column) // LEAST_UNITS)
    low, high = np.partition(column, [tail, -1 - tail])[[tail, -1 - tail]]
    return np.asarray(column.clip(low, high))


def _approximate_quantiles(axis: Axis, column: Floats, n_jobs: int | None) -> Floats:
    """About each row's quantile. Categories lie further apart, so cells split on them first."""
    if not isinstance(axis, NumberAxis):
        return 2 * column
    functions = axis.shapes(16).functions
    return functions.factor(column, n_jobs).values.ravel() / functions.size
