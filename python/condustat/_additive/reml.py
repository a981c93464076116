"""The size of each penalty, by restricted maximum likelihood."""

from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dtrmm
from scipy.linalg.lapack import dlauum, dpotrf, dtrtri

from condustat._types import Flags, Floats, Indices

_ITERATIONS = 60
# In effective degrees of freedom: of the result, and of a start.
_TOLERANCE, _ROUGHLY = 0.02, 0.2
# Two blocks can't stand in for each other if their coefficients' squared correlations sum to less.
_RELATED = 0.02
# Relative to the weakest useful penalty, and to the one that halves a block's smoothest column.
_LEAST, _SHUT, _MOST = 1e-7, 1e3, 1e5
# A column is weak if its penalty is so many times its information. Only enough of them save time.
_WEAK, _FEWEST_WEAK = 20, 48


class Penalties(NamedTuple):
    """Each column's penalty and block. Unpenalised columns have 0, and the block `n_blocks`."""

    each: Floats
    block: Indices
    factors: Floats  # each block's variance factor
    selects: bool = False  # whether a block must earn its place

    @property
    def n_blocks(self) -> int:
        return len(self.factors)

    def scaled(self, lams: Floats) -> Floats:
        return np.asarray(self.each * np.concatenate([lams, [0.0]])[self.block])

    def by_block(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self.block, values, self.n_blocks + 1)[:-1], np.float64)

    def halving(self, gram: Floats, most: Floats | None = None) -> tuple[Floats, Floats]:
        """The lams that halve the roughest of a block's first `most` columns, and its smoothest."""
        information = self.by_block(gram.diagonal()) / self.by_block(np.ones(len(gram)))
        information = np.maximum(information, 1e-9 * gram.diagonal().max(initial=0))
        roughest = np.zeros(self.n_blocks + 1)
        each = self.each
        if most is not None:  # A block's columns are side by side, from the smoothest.
            firsts = np.flatnonzero(np.diff(self.block, prepend=-1))
            ranks = np.arange(len(each)) - np.repeat(firsts, np.diff(firsts, append=len(each)))
            each = each * (ranks < most)
        np.maximum.at(roughest, self.block, each)
        with np.errstate(divide="ignore"):
            return information / roughest[:-1], information


def inverse_root(gram: Floats, penalty: Floats) -> Floats:
    """R with RᵀR = (gram + diag(penalty))⁻¹. A direction without information gets a trace of it."""
    diagonal = gram.diagonal() + penalty
    for jitter in (0, 1e-13, 1e-10, 1e-7):
        if jitter:
            diagonal += jitter * (diagonal + diagonal.mean())
        matrix = gram.copy()
        matrix.reshape(-1)[:: len(matrix) + 1] = diagonal
        # The transpose is in LAPACK's order, which saves a copy.
        lower, failed = dpotrf(matrix.T, lower=1, overwrite_a=1)
        if not failed:
            return np.asarray(dtrtri(lower, lower=1, overwrite_c=1)[0])
    raise ValueError("The fit's equations aren't finite. Check the sizes of y and of the basis.")


def bread_of(gram: Floats, penalty: Floats) -> Floats:
    return _squared(inverse_root(gram, penalty))


def _squared(root: Floats) -> Floats:
    """RᵀR, for a lower triangle R."""
    lower = dlauum(root, lower=1)[0]
    whole = np.add(lower, lower.T, order="C")
    whole.reshape(-1)[:: len(whole) + 1] /= 2
    return np.asarray(whole)


class _Inverse:
    """B = (gram + diag(penalty))⁻¹, as far as REML's updates need it.

    Most columns of a wide model are weak. Their coefficients are too small to affect each other, so
    each is fitted alone to what the strong columns leave, and only those are factorised.
    """

    def __init__(self, gram: Floats, penalty: Floats) -> None:
        self._penalty = penalty
        is_weak = penalty > _WEAK * gram.diagonal()
        is_weak &= _FEWEST_WEAK <= np.count_nonzero(is_weak) < len(gram)
        self._strong, self._weak = np.flatnonzero(~is_weak), np.flatnonzero(is_weak)
        own, shared = self._parts(gram)
        self._root = root = inverse_root(own, penalty[self._strong])
        self.freedom = np.empty(len(gram))
        self.freedom[self._strong] = 1 - penalty[self._strong] * _squares(root)
        if len(self._weak):
            self._shared = dtrmm(1, root, shared.T, side=1, lower=1, trans_a=1, overwrite_b=1).T
            information = gram.diagonal()[self._weak] - _squares(self._shared)
            self._pivots = 1 / (information + penalty[self._weak])
            self.freedom[self._weak] = information * self._pivots

    def times(self, target: Floats) -> Floats:
        coef, whitened = np.empty(len(target)), self._root @ target[self._strong]
        if len(self._weak):
            coef[self._weak] = weak = (target[self._weak] - whitened @ self._shared) * self._pivots
            whitened -= self._shared @ weak
        coef[self._strong] = whitened @ self._root
        return coef

    def dispersions(self, meat: Floats, penalties: Penalties) -> Floats:
        """The ratio of B·meat·B to B·gram·B, in the directions that each penalty shrinks."""
        (real, working), (own, shared) = np.empty((2, len(meat))), self._parts(meat)
        bread, strong, weak = _squared(self._root), self._strong, self._weak
        real[strong] = np.einsum("ij,ij->j", bread, own @ bread)
        working[strong] = bread.diagonal() - self._penalty[strong] @ np.square(bread)
        if len(weak):
            slopes = self._root.T @ self._shared
            explained = np.einsum("ij,ij->j", slopes, 2 * shared - own @ slopes)
            real[weak] = (meat.diagonal()[weak] - explained) * self._pivots**2
            working[weak] = self.freedom[weak] * self._pivots
        real, working = (penalties.by_block(self._penalty * each) for each in (real, working))
        return real / np.maximum(working, 1e-300)

    def _parts(self, matrix: Floats) -> tuple[Floats, Floats]:
        """The strong columns' products with each other, and with the weak ones."""
        if not len(self._weak):
            return matrix, matrix[:, :0]
        rows = matrix.take(self._strong, axis=0)
        return rows.take(self._strong, axis=1), rows.take(self._weak, axis=1)


class _Noise:
    """The variance that REML assumes for each block."""

    def __init__(self, penalties: Penalties, dispersion: float, meat: Floats | None) -> None:
        self._penalties, self._dispersion, self._meat = penalties, dispersion, meat
        self.variances = dispersion * penalties.factors
        self._freedom = np.full(penalties.n_blocks, np.inf)  # at the last update

    def update(self, inverse: _Inverse, freedom: Floats) -> None:
        """That costs several steps of a wide model, so there it waits until a term has changed."""
        is_stale = (np.abs(freedom - self._freedom) > 1 + freedom / 4).any()
        if self._meat is not None and (is_stale or len(self._meat) < _FEWEST_WEAK):
            ratios, self._freedom = inverse.dispersions(self._meat, self._penalties), freedom
            self.variances = np.maximum(ratios, self._dispersion) * self._penalties.factors


def _squares(columns: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->j", columns, columns))


def reml(
    gram: Floats,
    target: Floats,
    penalties: Penalties,
    lams: Floats,
    dispersion: float,
    meat: Floats | None,
    reopens: bool = True,
) -> Floats:
    """The lams for the equations (gram + penalty)·coef = target, from a guess at them.

    The target's covariance is `dispersion` times `gram`; or `meat`, in the directions that each
    penalty shrinks, if that is greater. If it `reopens`, a block that the guess shut out gets
    another chance.
    """
    weakest, strongest = penalties.halving(gram)
    low, high = _LEAST * weakest, _MOST * strongest
    noise = _Noise(penalties, dispersion, meat)
    if penalties.selects and not reopens:
        low = np.where(lams > _SHUT * strongest, high, low)
    lams = lams.clip(low, strongest if reopens else high)
    if penalties.selects and reopens:
        # A parabola goes first, or the spline that also spans it could take its place for good.
        single = penalties.by_block(np.ones(len(gram))) == 1
        free = np.where(single, 1e-3 * strongest, lams)
        limits = np.where(single, free, low), np.where(single, free, high)
        lams = _maximise(gram, target, penalties, free, limits, noise, _ROUGHLY)
    while True:
        lams = _maximise(gram, target, penalties, lams, (low, high), noise, _TOLERANCE)
        if not penalties.selects:
            return lams
        idle = _idle(gram, target, penalties, lams, noise.variances, low < high)
        if not idle.any():
            return lams
        lams[idle] = low[idle] = high[idle]


def within(gram: Floats, penalties: Penalties, lams: Floats, most: float) -> Floats:
    """The lams, raised until the penalised columns have at most so many degrees of freedom."""
    penalised = penalties.block < penalties.n_blocks
    if np.count_nonzero(penalised) <= most:
        return lams
    for _ in range(_ITERATIONS):
        penalty = penalties.scaled(lams)
        if (1 - penalty * _squares(inverse_root(gram, penalty)))[penalised].sum() <= most:
            break
        lams = 2 * lams
    return lams


def _maximise(
    gram: Floats,
    target: Floats,
    penalties: Penalties,
    lams: Floats,
    limits: tuple[Floats, Floats],
    noise: _Noise,
    tolerance: float,
) -> Floats:
    """Fellner–Schall updates (Wood and Fasiolo, 2017)."""
    previous = np.full(len(lams), np.inf)
    acceleration, last = np.ones(len(lams)), np.zeros(len(lams))
    for iteration in range(_ITERATIONS):
        penalty = penalties.scaled(lams)
        inverse = _Inverse(gram, penalty)
        freedom = penalties.by_block(inverse.freedom)
        if np.abs(freedom - previous).max() < tolerance or iteration == _ITERATIONS - 1:
            break
        noise.update(inverse, freedom)
        size = penalties.by_block(penalty * np.square(inverse.times(target)))
        expected = noise.variances * np.maximum(freedom, 1e-12)
        change = np.log(expected + 1e-300) - np.log(size + 1e-300)
        # The updates crawl where the likelihood is flat, so they lengthen until they turn round.
        acceleration = np.where(change * last > 0, np.minimum(2 * acceleration, 8), 1)
        step = np.minimum(
            np.maximum(acceleration * change, np.minimum(change, -1)), np.maximum(change, 1)
        )
        lams = np.minimum(np.maximum(lams * np.exp(np.minimum(step, 50)), limits[0]), limits[1])
        previous, last = freedom, change
    return lams


def _idle(
    gram: Floats, target: Floats, penalties: Penalties, lams: Floats, noise: Floats, is_open: Flags
) -> Flags:
    """The open blocks to shut out next.

    By the one-sided AIC (Hughes and King, 2003), a variance component must add ½ to the restricted
    log likelihood. Those that add next to nothing go at once. Of the rest, related blocks go one by
    one, since they may stand in for each other.
    """
    if not is_open.any():
        return is_open
    gains, kept = np.full(len(lams), np.inf), np.r_[is_open, True][penalties.block]
    penalty, blocks = penalties.scaled(lams)[kept], penalties.block[kept]
    bread, scale = bread_of(gram[kept][:, kept], penalty), np.sqrt(penalty)
    coef = bread @ target[kept] * scale
    for block in np.flatnonzero(is_open):
        own = np.flatnonzero(blocks == block)
        covariance = bread[own[:, None], own] * scale[own, None] * scale[own]
        inner = inverse_root(covariance, np.zeros(len(own)))
        explained = np.square(inner @ coef[own]).sum() / noise[block]
        gains[block] = explained / 2 - np.log(inner.diagonal()).sum()
    if (gains < 0.05).any():
        return gains < 0.05
    idle = gains < 0.5
    members = (blocks == np.flatnonzero(idle)[:, None]) / bread.diagonal()
    are_related = members @ np.square(bread) @ members.T > _RELATED
    idle[idle] = ~(are_related & (gains[idle] < gains[idle, None])).any(axis=1)
    return idle
