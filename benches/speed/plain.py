"""The jobs that a newcomer tries first, against the fastest general tools that do them."""

from dataclasses import dataclass
from functools import cached_property, partial

import formulas
import numbagg
import numpy as np
import pandas as pd
import polars as pl
from measure import best_times
from scipy import stats
from table import Case, check, faster
from workloads import count

import condustat as cs

_A, _B = pl.col("a"), pl.col("b")
_CASES, _RANKS = _B.sum(), pl.int_range(pl.len()) * 2 + 1 - pl.len().cast(pl.Int64)
# Spearman's is the usual rho, which is simpler than the U-statistic.
_IN_POLARS = {
    "variance": _A.var(),
    "correlation": pl.corr(_A, _B),
    "spearman_rho": pl.corr(_A, _B, method="spearman"),
    "auc": ((_A.rank() * _B).sum() - _CASES * (_CASES + 1) / 2) / (_CASES * (pl.len() - _CASES)),
    "gini_index": (_A.sort() * _RANKS).sum() / ((pl.len() - 1) * _A.sum()),
}


def _auc_by_search(a, b):
    cases, controls = np.sort(a[b == 1]), np.sort(a[b == 0])
    below = sum(controls.searchsorted(cases, side).sum() for side in ("left", "right"))
    return below / (2 * len(cases) * len(controls))


def _gini_by_sorting(a):
    n = len(a)
    return np.sort(a) @ np.arange(1.0 - n, n, 2) / ((n - 1) * a.sum())


_ON_ARRAYS = {
    "auc": ("NumPy", _auc_by_search),
    "gini_index": ("NumPy", _gini_by_sorting),
    "kendall_tau": ("SciPy", lambda a, b: stats.kendalltau(a, b).statistic),
}


@dataclass(frozen=True)
class Plain:
    """Without `groups`, a statistic of all the rows. In an array, labels are integers."""

    functional: str
    n: int
    groups: int = 0
    frames: str | None = None  # "pandas" or "polars"
    data: str = "plain"  # or "tied" (to one decimal), "uneven" (groups), "text" (labels)

    def __str__(self):
        settings = {"groups": self.groups, "frames": self.frames, "data": self.data}
        changed = [f"{k}={v}" for k, v in settings.items() if v != getattr(Plain, k)]
        return " ".join(["plain", self.functional, count(self.n), *changed])

    @cached_property
    def columns(self):
        rng = np.random.default_rng(0)
        a, b = rng.standard_normal((2, self.n))
        b += a
        if self.data == "tied":
            a, b = a.round(1), b.round(1)
        if self.functional in ("variance", "gini_index"):
            return {"a": np.exp(a)}
        return {"a": a, "b": (b > 0.5).astype(float) if self.functional == "auc" else b}

    @cached_property
    def codes(self):
        rng = np.random.default_rng(1)
        shares = rng.lognormal(0, 1, self.groups) + 0.1 if self.data == "uneven" else None
        return rng.choice(self.groups, self.n, p=None if shares is None else shares / shares.sum())

    @cached_property
    def labels(self):
        text = pl.Series("g", [f"site {code:06}" for code in range(self.groups)])[self.codes]
        return text if self.data == "text" else text.cast(pl.Categorical)

    @cached_property
    def y(self):
        if self.frames:
            return {"pandas": pd, "polars": pl}[self.frames].DataFrame(self.columns)
        return np.column_stack([*self.columns.values()])

    def arrays(self):
        """What a peer on NumPy takes. Like us, it has to get them out of a frame."""
        return [np.asarray((self.y if self.frames else self.columns)[c]) for c in self.columns]

    def call(self):
        z, options = None, {}
        if self.groups and self.frames:
            z = self.labels if self.frames == "polars" else self.labels.to_pandas()
        elif self.groups:
            z, options = self.codes, {"at": np.arange(self.groups), "bandwidth": 0.5}
        return partial(cs.estimate, self.functional, z, self.y, **options)

    def peer(self):
        if not self.groups and self.functional in _ON_ARRAYS:
            label, function = _ON_ARRAYS[self.functional]
            return label, lambda: function(*self.arrays())
        frame, expression = pl.DataFrame(self.columns), _IN_POLARS[self.functional]
        if not self.groups:
            return "Polars", partial(frame.select, expression)
        frame = frame.with_columns(g=self.labels if self.frames else self.codes)
        return "Polars", lambda: frame.group_by("g").agg(expression)

    def check(self, result):
        y = np.column_stack(self.arrays()).squeeze()
        if self.groups:
            last = np.asarray(result.design.points)[-1]
            y = y[(self.labels == last).to_numpy() if self.frames else self.codes == last]
        check(result.value[-1], formulas.EXACT[self.functional](y, np.ones(len(y))))


def against_peer(job, least):
    ours, (label, theirs) = job.call(), job.peer()
    job.check(ours())
    seconds, peer_seconds = best_times(ours, theirs)
    return [faster(seconds, label, peer_seconds, least=least)]


def rolling_correlation(n, frames=None, window=251):
    """numbagg's running sums drift, so the check is against the last window itself."""
    job = Plain("correlation", n, frames=frames)
    ours = partial(cs.rolling, job.functional, job.y, window)
    check(ours().value[-1], np.corrcoef([c[-window:] for c in job.arrays()])[0, 1], 1e-14)
    seconds, peer_seconds = best_times(
        ours, lambda: numbagg.move_corr(*job.arrays(), window=window)
    )
    return [faster(seconds, "numbagg", peer_seconds, least=1)]


def _cases(jobs, least):
    return [Case(str(job), partial(against_peer, job, least[job.functional])) for job in jobs]


def _rolling(n, frames=None):
    name = f"rolling correlation {count(n)} window=251" + f" frames={frames}" * bool(frames)
    return Case(name, partial(rolling_correlation, n, frames))


MILLION = 10**6
_IN_GROUPS = {"spearman_rho": 2, "auc": 2, "gini_index": 2, "variance": 1, "correlation": 1}
_OVERALL = {"spearman_rho": 2, "auc": 2, "gini_index": 1, "kendall_tau": 2}

DOCUMENTED = [
    *_cases([Plain(name, MILLION, 5000, "polars") for name in _IN_GROUPS], _IN_GROUPS),
    *_cases([Plain(name, MILLION) for name in ("spearman_rho", "auc", "gini_index")], _OVERALL),
    *_cases([Plain("kendall_tau", 100)], _OVERALL),
    _rolling(MILLION),
]

_GROUPED = [
    (MILLION, 2000),
    (MILLION, 3000, "pandas"),
    (MILLION, 3000, "polars", "text"),
    (MILLION, 3000, "polars", "uneven"),
    (MILLION, 1000, "polars", "tied"),
    (30_000, 40, "pandas"),
]
_WHOLE = [(MILLION, 0, "polars"), (MILLION, 0, "pandas", "tied"), (20_000,), (100, 0, "pandas")]

CASES = [
    *DOCUMENTED,
    *_cases([Plain(name, *form) for form in _GROUPED for name in _IN_GROUPS], _IN_GROUPS),
    *_cases([Plain(name, *form) for form in _WHOLE for name in _OVERALL], _OVERALL),
    *(_rolling(MILLION, frames) for frames in ("pandas", "polars")),
    _rolling(20_000),
]
