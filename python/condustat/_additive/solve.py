"""Penalised estimating equations, solved by Fisher scoring with REML at each step."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from condustat._additive.plan import Plan, columns_of
from condustat._additive.reml import Penalties, bread_of, inverse_root, reml, within
from condustat._inference.sandwich import RowScores
from condustat._lazy import lazy
from condustat._types import Floats

_ITERATIONS = 40
# Penalised terms use at most this share of the rows' degrees of freedom, or no residuals are left.
_MOST_FREEDOM = 0.25
# After so many long steps that gain nothing, a fit is running off to the edge of its domain.
_DRIFTING_STEPS = 3
# A step that is so long comes from rows at the edge, whatever it seems to gain.
RUNAWAY = 1e6


class Normal(NamedTuple):
    """The equations near some coefficients: moving these by d takes gram·d from the score."""

    gram: Floats
    score: Floats
    rows: RowScores


class Start(NamedTuple):
    """A guess at a fit. A block whose lam is unknown has 0."""

    coef: Floats
    lams: Floats


class Equations(Protocol):
    """The estimating equations that `solve` takes."""

    @property
    def start(self) -> Floats:
        """The coefficients of a constant θ."""

    def at(self, coef: Floats) -> Normal: ...

    def largest_move(self, step: Floats) -> float:
        """The most that a step moves any row, in units over which the link is about straight."""


@dataclass(frozen=True)
class AdditiveFit:
    plan: Plan
    coef: Floats
    normal: Normal  # at `coef`, but for a last step within the tolerance
    penalties: Penalties
    lams: Floats
    converged: bool
    factors: Mapping[int, float] = field(default_factory=dict)  # each covariate's variance factor
    margin: float = 0.0  # how far θ had to be held inside its domain

    @property
    def rows(self) -> RowScores:
        return self.normal.rows

    @lazy
    def fitted(self) -> Floats:
        """On the link's scale."""
        return self.rows.index(self.coef)

    @lazy
    def design_effect(self) -> float:
        """By how much dependence raises the variance of the fitted values."""
        if max(self.factors.values(), default=1) == 1:
            return 1.0
        factors = np.full(len(self.coef), max(self.factors.values()))
        for smooth, own in columns_of(self.plan, len(factors)):
            factors[own] = min(self.factors[j] for j in smooth.key)
        return float(np.average(factors, weights=self.freedom.clip(1e-9)))

    @lazy
    def bread(self) -> Floats:
        return bread_of(self.normal.gram, self.penalties.scaled(self.lams))

    @lazy
    def freedom(self) -> Floats:
        """The effective degrees of freedom of each column."""
        return 1 - self.penalties.scaled(self.lams) * self.bread.diagonal()


@np.errstate(over="ignore", invalid="ignore", divide="ignore")
def solve(
    equations: Equations,
    plan: Plan,
    penalties: Penalties,
    tolerance: float,
    covariance: Floats | None,
    start: Start,
) -> AdditiveFit:
    """`tolerance` is in standard errors. `covariance` is the score's, if it is known."""
    (coef, lams), is_exact = start, covariance is not None
    normal = equations.at(coef)
    # A new term's first step is hardly penalised, so that REML starts from residuals without its
    # signal. REML then starts afresh, since that signal may have hidden the others' detail.
    (weakest, strongest), is_warm = penalties.halving(normal.gram), lams.all()
    most = _MOST_FREEDOM * normal.rows.n_free
    afresh = within(normal.gram, penalties, lams if is_warm else weakest, most)
    # The weakest penalty still halves a block whose columns are all alike, such as a line.
    is_freed = (weakest == strongest) & (not penalties.selects and len(coef) <= most)
    lams = np.where(lams > 0, np.maximum(lams, afresh), np.where(is_freed, afresh / 1000, afresh))
    first, step_scale, drifting, last_move = _dispersion(normal, 0), 1.0, 0, 0.0
    floor = (
        1e-20 * first + 1e-26 * abs(coef @ normal.gram @ coef) / normal.rows.weights.sum() or 1e-300
    )
    tuning, reopens, freedom, factorised = penalties.n_blocks > 0, True, 0.0, None
    for iteration in range(_ITERATIONS):
        dispersion = max(_dispersion(normal, freedom), floor)
        tunes_now = tuning and (iteration > 0 or is_warm)
        if tunes_now:
            least, noise = floor if is_exact else dispersion, covariance
            if noise is None and penalties.selects:  # A noisy stretch must not pass for detail.
                noise = normal.rows.regressors.gram(np.square(normal.rows.values))
            target = normal.score + normal.gram @ coef
            lams = reml(
                normal.gram,
                target,
                penalties,
                lams if iteration > 1 or is_warm else afresh,
                least,
                noise,
                reopens,
            )
            if not is_exact:
                lams = within(normal.gram, penalties, lams, most)
        penalty = penalties.scaled(lams)
        if tunes_now or normal.gram is not factorised:
            root, factorised = inverse_root(normal.gram, penalty), normal.gram
            freedom = len(coef) - float(penalty @ np.einsum("ij,ij->j", root, root))
        pull = normal.score - penalty * coef
        step = (root @ pull) @ root
        gain, move = step @ pull, equations.largest_move(step)
        # Unlike the gain, this ignores directions without rows, where rounding slows the steps.
        change = float(step @ normal.gram @ step) / dispersion
        if change < tolerance**2 + floor / dispersion and move < 0.1 and tunes_now == tuning:
            left = normal._replace(score=normal.score - normal.gram @ step)
            return AdditiveFit(plan, coef + step, left, penalties, lams, True)
        # Once a step is small relative to the residuals, stop reconsidering dropped terms. Stop
        # REML too, unless the step is large on the link's scale for more than a few rows.
        reopens = not tunes_now or change > 0.05 * len(normal.rows.values)
        is_small = not reopens and (move < 0.5 or change < 1)
        tuning &= not (tunes_now and (is_small or iteration > _ITERATIONS / 4))
        is_idle = move > RUNAWAY or (move > max(0.5, 0.8 * last_move) and gain < 1e-3 * first)
        drifting = drifting + 1 if is_idle else 0
        last_move = move
        if drifting == _DRIFTING_STEPS:
            break
        # A step on the log scale overshoots by about its exponential, unless it goes on and on.
        step *= 1.0 if move < 1 else min(step_scale * math.log1p(move) / move, 1)
        step_scale = 1.0 if move < 1 else 1.5 * step_scale
        coef, normal = _search(equations, coef, step, penalty, float(step @ pull))
    return AdditiveFit(plan, coef, normal, penalties, lams, False)


def _search(
    equations: Equations, coef: Floats, step: Floats, penalty: Floats, slope: float
) -> tuple[Floats, Normal]:
    """Take the step, or less of it if the score turns against it."""
    share = 1.0
    for _ in range(8):
        moved = coef + share * step
        normal = equations.at(moved)
        remaining = float(step @ (normal.score - penalty * moved))
        if remaining >= -slope / 2:
            break
        share *= max(slope / (slope - remaining), 0.1) if math.isfinite(remaining) else 0.1
    return moved, normal


def _dispersion(normal: Normal, freedom: float) -> float:
    rows, n = normal.rows, normal.rows.n_free
    return float(rows.values @ rows.values / rows.weights.sum()) * n / max(n - freedom, 1)
