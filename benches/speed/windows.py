"""Rolling windows, a value at every row, and large matrices, each beside its target."""

from functools import partial

import numba
import numpy as np
import pandas as pd
from measure import best_blas_time, best_time, duration, error_cell, main, timed
from scipy import stats

import condustat as cs

TOLERANCE = 1e-9


def pair(n):
    return np.random.default_rng(0).normal(size=(n, 2)).cumsum(axis=1)


def against(ours, peer_name, peer, target, error=None):
    """A row for a speed-up of at least `target`, which may be None."""
    verdict = "" if target is None else "met" if peer / ours >= target else "missed"
    goal = "none" if target is None else f"≥ {target:.2g}×"
    checked = "" if error is None else error_cell(error, TOLERANCE)
    return [
        duration(ours),
        f"{peer_name} {duration(peer)}",
        f"{peer / ours:.1f}×",
        goal,
        verdict,
        checked,
    ]


def difference(ours, theirs):
    return np.nanmax(np.abs(ours - theirs))


@numba.njit(inline="always")
def balance(a, b, row, start, stop):
    """Concordant less discordant pairs. Ignoring ties makes the loop a third faster."""
    discordant, x, y, a, b = 0, a[row], b[row], a[start:stop], b[start:stop]
    for j in range(len(a)):
        discordant += (x > a[j]) != (y > b[j])
    return len(a) - 2 * discordant


@numba.njit(parallel=True)
def numba_kendall(a, b, window):
    """Tau-a: add the entering row's pairs, and drop the leaving row's."""
    changes = np.zeros(len(a))
    for row in numba.prange(len(a)):
        start = max(np.int64(row) - window + 1, 0)
        changes[row] = balance(a, b, row, start, np.int64(row))
        if start:
            changes[row] -= balance(a, b, start - 1, start, np.int64(row))
    return np.cumsum(changes) / (window * (window - 1) / 2)


def rolling_kendall(window, target, *, scale):
    y = pair(max(int(10**6 * scale), 2 * window))
    a, b = y.T.copy()
    ours = partial(cs.rolling, "kendall_tau", y, window)
    seconds = best_time(ours, 1)
    numba_kendall(a[:9], b[:9], 3)
    first, theirs = timed(partial(numba_kendall, a, b, window))
    peer = best_time(partial(numba_kendall, a, b, window), 1, [first])
    return [against(seconds, "Numba", peer, target, difference(ours().value, theirs))]


def rolling_moment(name, options, target, *, scale):
    frame = pd.DataFrame(pair(int(10**6 * scale)))
    frame.index = pd.date_range("2000", periods=len(frame), freq="min")
    windows = frame[0].ewm(**options) if "halflife" in options else frame[0].rolling(**options)
    theirs = windows.var if name == "variance" else partial(windows.corr, frame[1])
    ours = partial(cs.rolling, name, frame[0] if name == "variance" else frame, **options)
    error = difference(ours().value[9:], theirs().to_numpy()[9:])
    return [against(best_time(ours), "pandas", best_time(theirs), target, error)]


def gini_by_sorting(y, window):
    ranks = 2.0 * np.arange(window) - window + 1
    return lambda part: np.sort(part) @ ranks / ((window - 1) * part.sum())


def auc_by_sorting(y, window):
    ranks, status = np.arange(float(window)), y[:, 1].copy()

    def auc(rows):
        part = slice(int(rows[0]), int(rows[0]) + window)
        cases = status[part].sum()
        total = status[part][y[part, 0].argsort()] @ ranks
        return (total - cases * (cases - 1) / 2) / (cases * (window - cases))

    return auc


def spearman_by_sorting(y, window):
    """The usual rho, which is simpler than the U-statistic. SciPy's is slower."""
    ranks = np.arange(window) - (window - 1) / 2
    total, first = ranks @ ranks, np.empty(window)

    def rho(rows):
        part = y[int(rows[0]) : int(rows[0]) + window]
        first[part[:, 0].argsort()] = ranks
        return first[part[:, 1].argsort()] @ ranks / total

    return rho


def rolling_apply(name, make, window=251, *, scale):
    """The peers ignore ties, and so need one sort for each column."""
    y = pair(int(10**5 * scale) + window)
    series = pd.Series(np.arange(len(y), dtype=float))
    if name == "gini_index":
        y = series = pd.Series(np.exp(y[:, 0]))
    elif name == "auc":
        y[:, 1] = y[:, 1] > 0
    peer, theirs = timed(partial(series.rolling(window).apply, make(y, window), raw=True))
    ours = partial(cs.rolling, name, y, window)
    error = None if name == "spearman_rho" else difference(ours().value, theirs.to_numpy())
    return [against(best_time(ours), "pandas apply", peer, 20, error)]


def at_every_row(name, *, scale):
    """The time at each size, over that at a tenth of it."""
    times, rows = [], []
    for n in (int(size * scale) for size in (10**4, 10**5, 10**6)):
        z, y = np.random.default_rng(1).random(n), np.exp(pair(n) / 2)
        y = y if name in ("correlation", "kendall_tau") else y[:, 0]
        call = partial(cs.estimate, name, z, y, bandwidth=0.1)
        first, result = timed(partial(call, at=z))
        times.append(best_time(partial(call, at=z), 0.5, [first]))
        error = error_cell(np.abs(result.value[:8] / call(at=z[:8]).value - 1).max(), TOLERANCE)
        if len(times) > 1:
            ratio, tenth = times[-1] / times[-2], f"a tenth of the rows {duration(times[-2])}"
            ours = f"{duration(times[-1])} at n = {n:,}"
            rows.append(
                [ours, tenth, f"{ratio:.1f}×", "≤ 20×", "met" if ratio <= 20 else "missed", error]
            )
    return rows


def sign_product(window, weights):
    """Tau-b as the Gram matrix of the signs of the pairs of rows, in float32 if that is exact."""
    ranks = stats.rankdata(window, "dense", axis=0).astype(np.int16)
    first, second = np.triu_indices(len(window), 1)
    total = np.zeros((window.shape[1],) * 2)
    for start in range(0, len(first), 1 << 14):
        i, j = first[start : start + (1 << 14)], second[start : start + (1 << 14)]
        signs = np.clip(ranks[i] - ranks[j], -1, 1).astype(np.float32)
        if weights is not None:
            signs = signs * np.sqrt(weights[i] * weights[j])[:, None]
        total += signs.T @ signs
    return total / np.sqrt(np.outer(total.diagonal(), total.diagonal()))


MATRIX_PEERS = {
    "correlation": ("np.corrcoef", lambda window, _: np.corrcoef(window.T), 1),
    "kendall_tau": ("sign product", sign_product, 2),
    "spearman_rho": ("spearmanr", lambda window, _: stats.spearmanr(window).statistic, 1 / 3),
}


def matrices(name, half, kernel="uniform", *, scale):
    """Ten windows that tile the rows."""
    peer_name, function, target = MATRIX_PEERS[name]
    z, at = np.arange(20.0 * half + 1), np.arange(half, 20.0 * half, 2 * half)
    y = np.random.default_rng(2).normal(size=(len(z), max(int(200 * scale), 12)))
    weights = None if kernel == "uniform" else 1 - np.linspace(-1, 1, 2 * half + 1) ** 2

    def theirs():
        return np.array([function(y[np.abs(z - point) <= half], weights) for point in at])

    ours = partial(cs.pairwise, name, z, y, at, bandwidth=half, kernel=kernel)
    seconds = best_time(ours)
    first, expected = timed(theirs)
    error = None if name == "spearman_rho" else difference(ours(), expected)
    return [against(seconds, peer_name, best_blas_time(theirs, 1.5, [first]), target, error)]


JOBS = {
    **{
        f"rolling kendall_tau, 10⁶ rows, window {window:,}": partial(
            rolling_kendall, window, target
        )
        for window, target in [(251, 1), (2501, 3), (25_001, 8)]
    },
    **{
        f"rolling {name}, 10⁶ rows, {label}": partial(rolling_moment, name, options, target)
        for name in ("variance", "correlation")
        for label, options, target in [
            ("window 251", {"window": 251}, 2),
            ("window 4h", {"window": "4h"}, 2),
            ("half-life 60", {"halflife": 60}, None),
        ]
    },
    **{
        f"rolling {name}, 10⁵ rows, window 251": partial(rolling_apply, name, make)
        for name, make in [
            ("gini_index", gini_by_sorting),
            ("auc", auc_by_sorting),
            ("spearman_rho", spearman_by_sorting),
        ]
    },
    **{
        f"estimate {name}, at=z": partial(at_every_row, name)
        for name in ("variance", "correlation", "kurtosis", "gini_index", "kendall_tau")
    },
    **{
        f"pairwise {name}, 200 columns, 10 windows of {2 * half + 1:,}": partial(
            matrices, name, half
        )
        for name in MATRIX_PEERS
        for half in (125, 500)
    },
    "pairwise kendall_tau, the same with 251 Epanechnikov weights": partial(
        matrices, "kendall_tau", 125, "epanechnikov"
    ),
}

if __name__ == "__main__":
    main(__doc__, ["Job", "Ours", "Against", "Ratio", "Target", "Verdict", "Error"], JOBS)
