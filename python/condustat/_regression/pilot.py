"""A smooth fit on rows, for kernel estimates to take their settings from."""

from dataclasses import replace

import numpy as np

from condustat import _core
from condustat._functionals.built_ins import BUILT_INS
from condustat._functionals.statistic import Statistic
from condustat._inference.dependence import Units
from condustat._inputs.data import Data
from condustat._links import LINKS
from condustat._regression.rows import RowFit, RowFitter, fit_rows
from condustat._smooth.plan import Plan, axes_of
from condustat._sums.local import Options
from condustat._sums.regressors import Regressors
from condustat._types import Floats


def pilot_fit(statistic: Statistic, data: Data, options: Options, n_jobs: int | None) -> RowFit:
    """θ itself on penalised splines, with y as it is. A comparison is judged by the rank of y."""
    if statistic.comparison:
        ranks = _core.midranks(np.ascontiguousarray(data.y[:, 0]), n_jobs) / len(data.y)
        statistic, data = BUILT_INS["mean"], replace(data, y=ranks[:, None])
    columns = [np.ascontiguousarray(column) for column in data.z.T]
    axes = axes_of(columns, data.covariates)
    plan = replace(Plan.automatic(axes, data.covariates.names, len(data.z)), trends=True)
    constant = Regressors.constant(len(data.z), n_jobs)
    fitter = RowFitter(
        constant, True, columns, LINKS["identity"], data.dependence, data.sample_weight
    )
    return fit_rows(statistic, data, axes, fitter, plan, None, options)


def units_for_windows(data: Data, scores: Floats) -> Units:
    """What counts as independent in windows on z, given a pilot's residuals."""
    if data.time is not None:
        rows = np.linspace(0, len(scores) - 1, 1000).astype(np.intp)
        steps = np.diff(data.z[rows[np.argsort(data.time[rows])]], axis=0)
        if ((steps >= 0).all(axis=0) | (steps <= 0).all(axis=0))[~data.covariates.exact].any():
            return data.dependence.units_along_time(scores)
    return data.dependence.units(scores)


def independent_units(
    statistic: Statistic, data: Data, options: Options, n_jobs: int | None
) -> Units:
    """Only serial dependence takes a fit, whose residuals show its memory."""
    if data.time is None:
        return data.dependence.units(np.empty(len(data.z)))
    return units_for_windows(
        data, pilot_fit(statistic, data, options, n_jobs).solution.normal.rows.values
    )
