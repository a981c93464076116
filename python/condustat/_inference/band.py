"""The pointwise level at which correlated normal intervals all cover at once."""

from __future__ import annotations

import math

import numpy as np
from scipy.special import ndtr

from condustat._types import Floats

# Beyond this many queries, a random subset of them stands for the rest.
MOST_QUERIES = 800
_DRAWS = 8000


def pointwise_alpha(
    correlation: Floats, n_queries: int, alpha: float, rng: np.random.Generator
) -> float:
    """Return each query's miss rate, such that any of `n_queries` misses with rate `alpha`.

    `correlation` belongs to all the queries, or to a subset in random order.
    """
    size = len(correlation)
    if size <= 1:
        return alpha
    bonferroni = alpha / n_queries
    if alpha * _DRAWS < 20:
        return bonferroni  # Too far in the tail for the draws to see.
    eigenvalues, vectors = np.linalg.eigh(correlation)
    # Unlike the eigenvectors, the symmetric root barely moves when the data barely move.
    root = (vectors * np.sqrt(np.maximum(eigenvalues, 0))) @ vectors.T
    draws = np.abs(rng.standard_normal((_DRAWS, size), dtype=np.float32) @ root.astype(np.float32))

    def level(columns: int) -> float:
        return float(2 * ndtr(-float(np.quantile(draws[:, :columns].max(axis=1), 1 - alpha))))

    found = level(size)
    if n_queries > size:
        # Each doubling of the queries costs no more than the last one did.
        found *= (found / level(size // 2)) ** math.log2(n_queries / size)
    return min(max(found, bonferroni), alpha)
