"""`prioritized`: a comparison on several outcomes, of which the first that differs decides."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from condustat import _core
from condustat._checks import one_of
from condustat._functionals.built_ins import comparisons
from condustat._functionals.statistic import Statistic, check_status
from condustat._functionals.terms import BuiltInTerm
from condustat._functionals.traits import Invariance
from condustat._inputs.tables import describe_outcome
from condustat._types import Floats

_COLUMNS = {"survival": ("time", "event"), "higher": ("higher",), "lower": ("lower",)}
_STATISTICS = "win_ratio", "win_odds", "net_benefit", "probabilistic_index"


@dataclass(frozen=True)
class _Decided(BuiltInTerm):
    """g = 1 if the first row beats the second, or if they differ `either_way`."""

    outcomes: tuple[tuple[str, float], ...] = ()  # each one's kind and threshold
    either_way: bool = False

    def check(self, y: Floats, owner: str, names: Sequence[str], sizes: dict[int, float]) -> None:
        roles = [role for kind, _ in self.outcomes for role in _COLUMNS[kind]]
        advice = f" Its columns are, in order: {', '.join(roles)}."
        for role, j in zip(roles, self.columns, strict=True):
            if role == "event":
                known = y[y[:, j] != _core.MISSING, j]
                check_status(known, owner, describe_outcome(names, j), advice)

    def to_core(self, n_columns: int, diagonal: bool, sampled: bool) -> _core.Term:
        outcomes = [(kind == "survival", kind != "lower", gap) for kind, gap in self.outcomes]
        return _core.Term.prioritized(outcomes, self.columns, self.either_way)


def prioritized(*outcomes: str, thresholds: Any = None, statistic: str = "win_ratio") -> Statistic:
    """A comparison on several outcomes, the most important first (Pocock and others, 2012).

    The first outcome that tells two rows apart decides which of them wins. As in the other
    comparisons, the statistic counts the wins of the second point.

    Parameters
    ----------
    *outcomes : {"survival", "higher", "lower"}
        In the order of the columns of y. ``"survival"`` takes a time and a 0/1 event, and a row
        wins if it is known to outlast the other. ``"higher"`` and ``"lower"`` take one column, and
        say which values win. A missing value drops no row: the next outcome decides.
    thresholds : sequence of float, optional
        For each outcome, the least gap that wins, up to rounding. By default any gap above 0 does.
    statistic : str, default "win_ratio"
        Wins over losses. ``"net_benefit"`` is the share of wins less that of losses.
        ``"probabilistic_index"`` is the share of wins, with ties counting half, and ``"win_odds"``
        its odds.

    Returns
    -------
    functional
        For `compare`, `regress` and `estimate`.

    Examples
    --------
    >>> import condustat as cs
    >>> wins = cs.prioritized("survival", "higher", statistic="net_benefit")
    >>> y = {"days": [30] + [90] * 5, "died": [1] + [0] * 5, "score": [7, 5, 2, 4, 6, 3]}
    >>> arms = cs.Design.explicit([False], [True])
    >>> cs.estimate(wins, [False] * 3 + [True] * 3, y, arms).value.round(3)
    array([0.556])
    """
    if not outcomes:
        raise ValueError("prioritized needs at least one outcome, such as 'survival'; got none.")
    kinds = [one_of("Each outcome", kind, _COLUMNS) for kind in outcomes]
    one_of("statistic", statistic, _STATISTICS)
    described = tuple(zip(kinds, _read_thresholds(thresholds, len(kinds)), strict=True))
    roles = tuple(role for kind in kinds for role in _COLUMNS[kind])
    # A threshold is in its column's units, so ranks can't stand for that column.
    invariance: list[Invariance | None] = []
    for kind, gap in described:
        invariance += ["shift" if gap else "monotone", *[None] * (kind == "survival")]
    columns = tuple(range(len(roles)))
    greater, untied = (
        _Decided("prioritized", 2, columns, outcomes=described, either_way=each)
        for each in (False, True)
    )
    parts = (Statistic(t.name, (t,), n_columns=len(roles)) for t in (greater, untied))
    found = comparisons(*parts)[statistic]
    fields = [f"{{{j}}}" for j, role in enumerate(roles) if role != "event"]
    assert found.win is not None
    return replace(
        found,
        name=statistic,
        title=f"{statistic.replace('_', ' ').capitalize()} of {', then '.join(fields)}",
        win=found.win._replace(by="wins"),
        invariance=tuple(invariance),
        ordinal=not any(gap for _, gap in described),
        roles=roles,
        keeps_gaps=True,
    )


def _read_thresholds(thresholds: Any, count: int) -> list[float]:
    given = [0] * count if thresholds is None else np.ravel(np.array(thresholds, object)).tolist()
    gaps = [0 if gap is None else gap for gap in given]
    if len(gaps) != count or not all(
        isinstance(g, Real) and 0 <= float(g) < math.inf for g in gaps
    ):
        raise ValueError(
            f"thresholds must hold a finite number from 0 up for each of the {count} outcomes; "
            f"got {thresholds!r}."
        )
    return [*map(float, gaps)]
