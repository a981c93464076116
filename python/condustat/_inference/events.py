"""Rare events: their size, and a floor on the standard error in a window."""

import itertools
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from condustat import _core
from condustat._functionals.built_ins import BUILT_INS
from condustat._functionals.statistic import Statistic
from condustat._inference.freedom import PRIOR_FREEDOM
from condustat._sums.kernels import KERNELS
from condustat._sums.local import Options
from condustat._sums.request import Request, request_in_cells
from condustat._sums.sample import Sample
from condustat._sums.step import estimate_many
from condustat._types import Codes, Flags, Floats

# Budgets: the precision of a floor, the rows that stand for each cell of a table, and those that
# show a column's commonest value.
_GRAIN = 1 / 16
_COPIES = 16
_MOST_ROWS = 1 << 15


def rare_event_size(y: Floats) -> float:
    """If most of y is at its least, as counts and claims are: the variance over the mean that the
    rest give it, as a share of its range. Otherwise 0.
    """
    if not 0 < np.count_nonzero(is_event := y > y.min()) < len(y) / 2:
        return 0.0
    sizes = (y[is_event] - y.min()) / np.ptp(y)
    return float(sizes @ sizes / sizes.sum())


class Events(NamedTuple):
    """Where each of one or two tied columns leaves its commonest value."""

    flags: Flags  # (n, d), in the order of the sample's rows
    values: Floats  # (2, d): that value, and a typical other one
    is_binary: Flags

    @classmethod
    def of(
        cls, statistic: Statistic, y: Floats, rows: Codes | slice = slice(None)
    ) -> "Events | None":
        """None for untied y, and where the limits of a share or of a class allow for events."""
        if (
            y.shape[1] > 2
            or statistic.binary_columns
            or statistic.enumerated
            or statistic.is_linear
        ):
            return None
        values = np.zeros((2, y.shape[1]))
        for j, column in enumerate(y[:: len(y) // _MOST_ROWS + 1].T):
            distinct, counts = np.unique(column, return_counts=True)
            if counts.max() < math.sqrt(counts.sum()):
                return None
            mode = distinct[counts.argmax()]
            if not len(others := y[y[:, j] != mode, j]):
                return None
            values[:, j] = mode, np.quantile(others, 0.5, method="lower")
        flags = y != values[0]
        return cls(flags[rows], values, (~flags | (y == values[1])).all(axis=0))


def least_error(request: Request, events: Events | None, n_effective: Floats) -> Floats | float:
    """The standard error that rare events give, or for two columns rare joint events.

    A window without events has a sample variance near 0. So the floor assumes the number expected
    under independence, plus two.
    """
    _, sample, points, tuples, bandwidth, options = request
    if events is None or tuples is not None or not len(points):
        return 0.0
    y = np.column_stack([events.flags, events.flags.all(axis=1)]).astype(np.float64)
    flags = Sample(replace(sample.data, y=y, y_names=("flag",) * y.shape[1]), sample.n_jobs)
    means = [BUILT_INS["mean"].on_columns(j) for j in range(y.shape[1])]
    plain = replace(options, degree=0, kernel=KERNELS[options.kernel].base, n_tuples=None)
    rates, joint = np.hsplit(estimate_many(means, flags, points, bandwidth, plain)[0], [-1])
    is_common, rows = rates > 0.5, np.fmax(n_effective, 2)[:, None]
    rarer = np.fmax(np.abs(rates - is_common), 1 / rows)
    expected = np.minimum(rarer.prod(axis=1) * n_effective, PRIOR_FREEDOM)
    errors = _one_event(request, events, rarer, is_common, rows) * np.sqrt(expected + 2)
    # Measured from their commoner values, two flags have a product only where the rarer ones meet.
    met = joint[:, 0] - (rates * is_common[:, ::-1]).sum(axis=1) + is_common.all(axis=1)
    is_rare = np.abs(met if rates.shape[1] == 2 else rarer[:, 0]) * n_effective < PRIOR_FREEDOM + 2
    return np.where(is_rare & (events.is_binary | ~is_common).all(axis=1), errors, 0)


def _one_event(
    request: Request, events: Events, rarer: Floats, is_common: Flags, rows: Floats
) -> Floats:
    """What one row with the rarer values does to a window of otherwise independent flags."""
    # Windows with about the same figures share the work.
    figures, width = np.rint(np.log(np.hstack([rarer, 1 / rows])) / _GRAIN), rarer.shape[1]
    firsts, places = _core.distinct_rows(np.hstack([figures, is_common]))
    rates, share = np.hsplit(np.exp(figures[firsts] * _GRAIN), [-1])
    table = np.array([*itertools.product([False, True], repeat=width)])
    before = np.where(table, rates[:, None], 1 - rates[:, None]).prod(axis=2)
    weights = np.hstack([before, before + share * table.all(axis=1)]).repeat(_COPIES)
    is_other = (np.tile(table, (2, 1)) ^ is_common[firsts, None]).reshape(-1, width)
    y, sample = (
        np.where(is_other, events.values[1], events.values[0]).repeat(_COPIES, axis=0),
        request.sample,
    )
    tables = replace(sample.data, y=y, sample_weight=weights)
    labels = np.arange(2 * len(firsts), dtype=np.uint32).repeat(len(table) * _COPIES)
    options = Options(progress=False)
    step = request_in_cells(request.statistic, tables, labels, None, options, sample.n_jobs).run()
    return np.asarray(np.nan_to_num(np.abs(step.value[1::2] - step.value[::2]))[places])
