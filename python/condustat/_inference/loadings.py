"""How evenly the units share each variance of a fit, without keeping any of its rows."""

from typing import NamedTuple

import numpy as np

from condustat._inference.sandwich import RowScores, cluster_roots, principal
from condustat._inference.units import Units
from condustat._types import Floats, Indices

# Budgets: the units that are sampled, the directions kept of a cluster, and combinations at a time.
_SAMPLED_UNITS, _MOST_DIRECTIONS, _CHUNK = 256, 12, 256

# A budget, in multiplications, for the directions within the clusters of a full sample.
_MOST_WORK = 2e8

# Units are averaged into so many kinds, and into so many more for each term.
_KINDS, _KINDS_PER_TERM = 32, 4
# A budget: beyond so many, terms count only by the degrees of freedom that their penalties leave.
_WHOLE_TERMS = 100


class Loadings(NamedTuple):
    """Kinds of unit. Each unit adds |vectors·m|² to the variance of m·score, up to a factor."""

    vectors: Floats  # (kinds, directions, r)
    counts: Floats  # the units of each kind

    @classmethod
    def of(
        cls, rows: RowScores, leverages: Floats, bread: Floats, units: Units, shared: float
    ) -> "Loadings":
        """A cluster's random effect has the `shared` part of a row's variance (Imbens and Kolesár,
        2016). Units are drawn by their `leverages`, so that no rare category is missed.
        """
        keys = rows.values if units.labels is None else np.bincount(units.labels, rows.values)
        n_terms = min(len(bread), max(round(leverages.sum()), _WHOLE_TERMS))
        n_kinds = _KINDS + _KINDS_PER_TERM * n_terms
        # Rounding must not order equal leverages, or the order of the rows would matter.
        order = np.lexsort((keys, leverages.astype(np.float32)))
        n_drawn = max(_SAMPLED_UNITS, 2 * n_kinds)
        chances = (leverages[order] * (n_drawn / leverages.sum())).clip(max=1)
        chances = chances if len(order) > n_drawn else np.ones(len(order))
        is_drawn = np.diff(np.floor(np.cumsum(chances) + 0.499), prepend=0) > 0
        chosen, counts = order[is_drawn], 1 / chances[is_drawn]
        if units.labels is None:
            roots = rows.regressors.take(chosen).dense() * np.sqrt(rows.variances[chosen, None])
            return cls(roots[:, None], counts)._averaged(n_kinds, bread)
        drawn = cls(_of_clusters(rows, units, chosen, bread, shared), counts)
        are_aggregates = units.size <= n_kinds and 3 * units.size <= len(rows.values)
        return drawn if are_aggregates else drawn._averaged(n_kinds, bread)

    def effective_units(self, combinations: Floats) -> Floats:
        """Kish's count for each row m, as in Bell and McCaffrey (2002)."""
        found, flat = np.empty(len(combinations)), self.vectors.reshape(-1, combinations.shape[1])
        for start in range(0, len(combinations), _CHUNK):
            shares = np.square(flat @ _scaled(combinations[start : start + _CHUNK]).T)
            shares = shares.reshape(*self.vectors.shape[:2], -1).sum(axis=1)
            total, squares = self.counts @ shares, self.counts @ np.square(shares)
            endless = np.full(len(total), np.inf)
            found[start : start + _CHUNK] = np.divide(total**2, squares, endless, where=squares > 0)
        return found

    def joint_units(self, combinations: Floats) -> float:
        """The same for several rows together (Pustejovsky and Tipton, 2018)."""
        root, size = np.sqrt(self.counts)[:, None, None], len(combinations)
        weighted = (root * self.vectors @ _scaled(combinations).T).reshape(-1, size)
        whitened = np.linalg.qr(weighted)[0].reshape(*self.vectors.shape[:2], -1) / root
        inner = whitened @ whitened.transpose(0, 2, 1)
        spread = np.square(inner).sum(axis=(1, 2)) + np.trace(inner, axis1=1, axis2=2) ** 2
        return float(size * (size + 1) / (self.counts @ spread))

    def _averaged(self, n_kinds: int, bread: Floats) -> "Loadings":
        """Each unit joins the nearest seed, and each seed is the unit farthest from those before.
        A lone one is averaged with its nearest neighbour, so that no kind is a row.
        """
        from scipy.sparse import csr_array

        flat = self.vectors.reshape(len(self.counts), -1)
        turned = (self.vectors.reshape(-1, len(bread)) @ bread).reshape(flat.shape)
        products = flat @ turned.T
        squares, everyone = products.diagonal(), np.arange(len(flat))
        largest = squares.max()

        def distances(seed: int) -> Floats:
            # Rounding must not choose between equal distances.
            gaps = (squares + squares[seed] - 2 * np.abs(products[seed])) / largest
            return np.asarray(gaps.round(9))

        seeds, kinds = [len(flat) - 1], np.zeros(len(flat), np.intp)
        nearest = distances(seeds[0])
        while len(seeds) < n_kinds and nearest[seed := int(nearest.argmax())] > 0:
            own = distances(seed)
            kinds[own < nearest] = len(seeds)
            np.minimum(nearest, own, out=nearest)
            seeds.append(seed)
        alone = np.flatnonzero(np.bincount(kinds) == 1)
        neighbours = np.array(
            [np.where(kinds == k, np.inf, distances(seeds[k])).argmin() for k in alone], np.intp
        )
        kinds, units = np.r_[kinds, alone], np.r_[everyone, neighbours]
        shares = np.r_[self.counts, np.ones(len(alone))]
        signs = np.sign(products[np.array(seeds)[kinds], units])
        members = csr_array((shares * signs, (kinds, units)))
        counts, means = np.bincount(kinds, shares).astype(np.float64), members @ flat
        # A mean is shorter than its members, whose share of the variance it must keep.
        lengths = np.einsum("ij,ij->i", members @ turned, means).clip(min=1e-300)
        means *= np.sqrt(np.bincount(kinds, shares * squares[units]) / counts / lengths)[:, None]
        return Loadings(means.reshape(-1, *self.vectors.shape[1:]), counts)


def _of_clusters(
    rows: RowScores, units: Units, chosen: Indices, bread: Floats, shared: float
) -> Floats:
    """The `chosen` clusters' principal directions under independence, and their random effects."""
    assert units.labels is not None
    places = np.full(units.size, len(chosen), np.uint32)
    places[chosen] = np.arange(len(chosen))
    totals = rows.sums_by_label(rows.weights, places[units.labels], len(chosen))
    work = totals.size * min(len(rows.values) / units.size, len(bread)) ** 2
    if len(chosen) >= _SAMPLED_UNITS and work > _MOST_WORK:
        # With this many clusters, degrees of freedom are low only for a term that a few of them
        # decide, and the totals suffice to find those.
        return totals[:, None]
    of_variances = RowScores(rows.regressors, rows.variances, rows.values)
    vectors = np.zeros((len(chosen), 1 + min(_MOST_DIRECTIONS, len(bread)), len(bread)))
    vectors[:, 0] = np.sqrt(shared) * totals
    for clusters, roots in cluster_roots(of_variances, units.labels, np.sort(chosen), bread):
        own = principal(roots, bread)[1][:, : -_MOST_DIRECTIONS - 1 : -1]
        # An eigenvector's sign is arbitrary, and averages must not depend on it.
        own = own * np.where(own[..., :1] < 0, -1, 1)
        vectors[places[clusters], 1 : 1 + own.shape[1]] = own
    return np.asarray(vectors[:, vectors.any(axis=(0, 2))])


def _scaled(rows: Floats) -> Floats:
    return np.asarray(rows / np.abs(rows).max(axis=1, keepdims=True, initial=1e-300))
