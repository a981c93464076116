"""Find out from trial pairs whether a user's g is a comparison: g(a, b) + g(b, a) is constant."""

from dataclasses import replace

import numpy as np

from condustat import _core
from condustat._functionals.statistic import Statistic
from condustat._functionals.terms import UserTerm
from condustat._functionals.traits import Win
from condustat._types import Floats

# Budgets: the rows that are searched for distinct values, and the values whose pairs are tried.
_MOST_ROWS, _TRIALS = 4096, 40
_ROUNDING = 1e-9


def recognised(statistic: Statistic, y: Floats) -> Statistic:
    """The statistic, with the traits of a comparison if it is one on these observations."""
    if not statistic.enumerated or statistic.order != 2 or statistic.symmetric:
        return statistic
    if statistic.comparison or y.shape[1] < statistic.min_columns:
        return statistic
    term = statistic.parts[0]
    if not isinstance(term, UserTerm):
        parts = (part for part in statistic.parts if isinstance(part, Statistic))
        is_comparison = all(recognised(part, y).comparison for part in parts)
        return replace(statistic, comparison=True) if is_comparison else statistic
    some = y[:: len(y) // _MOST_ROWS + 1]
    distinct = some[_core.distinct_rows(some)[0]]
    distinct = distinct[np.lexsort(distinct.T[::-1])]
    rows = distinct[np.unique(np.linspace(0, len(distinct) - 1, _TRIALS).round().astype(np.intp))]
    try:
        if _is_plainly_unbalanced(term.table(rows[:: _TRIALS // 4])):
            return statistic
        table = term.table(rows)
    except Exception:  # The sums will raise it, unless those pairs carry no weight.
        return statistic
    # Ties may count for anything, as in `rank_probability`. But two values make just one other
    # pair, on which any g would pass.
    tried = ~np.eye(len(rows), dtype=np.bool_) | (len(rows) < 3)
    if not np.isfinite(table[tried]).all():
        return statistic
    halves, spread = (table + table.T)[tried] / 2, float(np.ptp(table[tried]))
    if not np.ptp(halves) < _ROUNDING * spread:
        return statistic
    centre, (low, high) = float(np.median(halves)), statistic.bounds
    if abs(low + high - 2 * centre) < _ROUNDING * spread:
        centre, spread = (low + high) / 2, high - low
    excess = (table[0, 0] - centre) / spread
    tie = 0.5 + (float(excess) if _ROUNDING < abs(excess) < np.inf else 0.0)
    return statistic.with_traits(comparison=True, win=Win(tie, False, centre, spread, "g"))


def _is_plainly_unbalanced(table: Floats) -> bool:
    """A few pairs rule out most g, which matters if Python has to try them one by one."""
    pairs = np.triu_indices(len(table), 1)
    both = np.array([table[pairs], table.T[pairs]])
    if not np.isfinite(both).all():
        return True
    return bool(both.size and np.ptp(both.sum(axis=0)) > 4 * _ROUNDING * np.abs(both).max())
