"""Cases of `rolling`, against pandas, numbagg, Numba and a loop over the windows."""

from functools import partial

import formulas
import numba
import numbagg
import numpy as np
import pandas as pd
from measure import best_time, best_times, time_peer, timed
from table import Case, check, faster, relative
from workloads import ON_THE_DIAGONAL, Job

import condustat as cs


def dependent_pair(n):
    return np.random.default_rng(0).normal(size=(n, 2)).cumsum(axis=1)


@numba.njit(inline="always")
def _balance(a, b, row, start, stop):
    """Concordant less discordant pairs. Ignoring ties makes the loop a third faster."""
    discordant, x, y, a, b = 0, a[row], b[row], a[start:stop], b[start:stop]
    for j in range(len(a)):
        discordant += (x > a[j]) != (y > b[j])
    return len(a) - 2 * discordant


@numba.njit(parallel=True, cache=True)
def numba_kendall(a, b, window):
    """Tau-a: add the entering row's pairs, and drop the leaving row's."""
    changes = np.zeros(len(a))
    for row in numba.prange(len(a)):
        start = max(np.int64(row) - window + 1, 0)
        changes[row] = _balance(a, b, row, start, np.int64(row))
        if start:
            changes[row] -= _balance(a, b, start - 1, start, np.int64(row))
    return np.cumsum(changes) / (window * (window - 1) / 2)


def against_numba(window, least):
    y = dependent_pair(10**6)
    ours, theirs = (
        partial(cs.rolling, "kendall_tau", y, window),
        partial(numba_kendall, *y.T.copy(), window),
    )
    numba_kendall(*y[:9].T.copy(), 3)
    seconds, (first, expected) = best_time(ours), timed(theirs)
    check(ours().value[window:], expected[window:])
    return [faster(seconds, "Numba", best_time(theirs, known=[first]), least=least)]


def moments(name, **options):
    """pandas checks the values. numbagg is faster, but takes no spans of time."""
    frame = pd.DataFrame(dependent_pair(10**6))
    frame.index = pd.date_range("2000", periods=len(frame), freq="min")
    windows = frame[0].ewm(**options) if "halflife" in options else frame[0].rolling(**options)
    theirs = windows.var if name == "variance" else partial(windows.corr, frame[1])
    ours = partial(cs.rolling, name, frame[0] if name == "variance" else frame, **options)
    check(ours().value[251:], theirs().to_numpy()[251:])
    if isinstance(options.get("window"), str):
        return [faster(best_time(ours), "pandas", best_time(theirs))]
    columns = frame.to_numpy().T[: 1 if name == "variance" else 2].copy()
    if "halflife" in options:
        moving = numbagg.move_exp_nanvar if name == "variance" else numbagg.move_exp_nancorr
        theirs = partial(moving, *columns, alpha=1 - 0.5 ** (1 / options["halflife"]))
    else:
        theirs = partial(numbagg.move_var, *columns, **options)
    seconds, peer_seconds = best_times(ours, theirs)
    return [faster(seconds, "numbagg", peer_seconds, least=1)]


def _gini_by_sorting(y, window):
    ranks = 2.0 * np.arange(window) - window + 1
    return lambda part: np.sort(part) @ ranks / ((window - 1) * part.sum())


def _auc_by_sorting(y, window):
    ranks, status = np.arange(float(window)), y[:, 1].copy()

    def auc(rows):
        part = slice(int(rows[0]), int(rows[0]) + window)
        cases = status[part].sum()
        total = status[part][y[part, 0].argsort()] @ ranks
        return (total - cases * (cases - 1) / 2) / (cases * (window - cases))

    return auc


def _spearman_by_sorting(y, window):
    """The usual rho, which is simpler than the U-statistic. SciPy's is slower."""
    ranks = np.arange(window) - (window - 1) / 2
    total, first = ranks @ ranks, np.empty(window)

    def rho(rows):
        part = y[int(rows[0]) : int(rows[0]) + window]
        first[part[:, 0].argsort()] = ranks
        return first[part[:, 1].argsort()] @ ranks / total

    return rho


_APPLIED = {
    "gini_index": _gini_by_sorting,
    "auc": _auc_by_sorting,
    "spearman_rho": _spearman_by_sorting,
}


def _checked_time(job, window):
    ours = partial(cs.rolling, job.functional, job.y, window)
    expected = formulas.EXACT[job.functional](job.y[-window:], np.ones(window))
    check(ours().value[-1], expected)
    return best_time(ours, 0.2)


def against_apply(job, window=251):
    """The peers ignore ties, and so need one sort for each column."""
    series = pd.Series(job.y if job.y.ndim == 1 else np.arange(job.n, dtype=float))
    function = _APPLIED[job.functional](job.y, window)
    peer = timed(partial(series.rolling(window).apply, function, raw=True))[0]
    return [faster(_checked_time(job, window), "pandas", peer, least=20)]


def against_loop(job, window=90):
    (label, formula), weights = formulas.PEERS[job.functional], np.ones(window)

    def prepare(starts):
        return lambda: [formula(job.y[start : start + window], weights) for start in starts]

    peer = time_peer(prepare, job.n - window + 1, 0.2)
    return [faster(_checked_time(job, window), label, *peer)]


def stderr_growth(job):
    """In expanding windows."""

    def seconds(y):
        return best_time(lambda: cs.rolling(job.functional, y).stderr)

    expected = formulas.WITH_STDERR[job.functional](job.y, np.ones(job.n))[1]
    check(cs.rolling(job.functional, job.y).stderr[-1], expected)
    return [relative(seconds(job.y), "", seconds(job.y[: job.n // 10]), most=15)]


_MOMENT_WINDOWS = [("window", 251), ("window", "4h"), ("halflife", 60)]

CASES = [
    *(
        Case(f"rolling kendall_tau 1e6 window={window}", partial(against_numba, window, least))
        for window, least in [(251, 1), (2501, 3), (25_001, 8)]
    ),
    *(
        Case(f"rolling {name} 1e6 {key}={value}", partial(moments, name, **{key: value}))
        for name in ("variance", "correlation")
        for key, value in _MOMENT_WINDOWS
        if (name, value) != ("correlation", 251)  # That is among the plain jobs.
    ),
    *(
        Case(f"rolling {job} window=251", partial(against_apply, job))
        for job in (Job(name, 10**5) for name in _APPLIED)
    ),
    *(
        Case(f"rolling {job} window=90", partial(against_loop, job))
        for job in (Job(name, 6000) for name in ON_THE_DIAGONAL)
    ),
    Case("10× rows rolling stderr variance 1e5", partial(stderr_growth, Job("variance", 10**5))),
]
