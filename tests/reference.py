"""Equation (1) straight from its definition, in plain NumPy. It shares no code with the package.

With `exact=True` the sums are taken in rational arithmetic, and rounded once at the end.
"""

import functools
import itertools
import math
from fractions import Fraction

import numpy as np

KERNELS = {
    "epanechnikov": lambda u: (u <= 1) * (1 - u**2),
    "uniform": lambda u: (u <= 1) * 1.0,
    "triangular": lambda u: (u <= 1) * (1 - u),
    "biweight": lambda u: (u <= 1) * (1 - u**2) ** 2,
    "gaussian": lambda u: np.exp(-(u**2) / 2),
    "epanechnikov4": lambda u: (u <= 1) * (1 - u**2) * (3 - 7 * u**2),
    "gaussian4": lambda u: np.exp(-(u**2) / 2) * (3 - u**2),
}


def sign(x):
    return 1 * (x > 0) - 1 * (x < 0)


def phi(t, u, v):
    return 1 * (u <= t) - 1 * (v <= t)


def hoeffding(*rows):
    a, b = [row[0] for row in rows], [row[1] for row in rows]
    product = phi(*a[:3]) * phi(a[0], *a[3:]) * phi(*b[:3]) * phi(b[0], *b[3:])
    return 7.5 * product


def fourth_moment(p, q, r, s):
    return p**4 - 4 * p**3 * q + 6 * p**2 * q * r - 3 * p * q * r * s


def spearman(p, q, r):
    return sign(p[0] - q[0]) * sign(p[1] - r[1])


# Each g with its order.
PLAIN = {
    "mean": (lambda p: p, 1),
    "rank_probability": (lambda p, q: 1 * (p <= q), 2),
    "probabilistic_index": (lambda p, q: (p < q) + 0.5 * (p == q), 2),
    "variance": (lambda p, q: p * p - p * q, 2),
    "covariance": (lambda p, q: p[0] * p[1] - p[0] * q[1], 2),
    "third_moment": (lambda p, q, r: p**3 - 3 * p**2 * q + 2 * p * q * r, 3),
    "fourth_moment": (fourth_moment, 4),
    "gini_mean_difference": (lambda p, q: abs(p - q), 2),
    "kendall_tau_a": (lambda p, q: sign(p[0] - q[0]) * sign(p[1] - q[1]), 2),
    "hoeffding_d": (hoeffding, 5),
}


def _normalised(g, order):
    """T(a, b) / √(T(a, a)·T(b, b)), for the T that g defines."""

    def on_column(j):
        return lambda *rows: g(*([row[j], row[j]] for row in rows))

    parts = [(g, order), (on_column(0), order), (on_column(1), order)]
    return (lambda ab, aa, bb: ab / np.sqrt(aa * bb)), parts


def _ranked_pair(p, q):
    return (1 - p[1]) * q[1] * ((p[0] < q[0]) + 0.5 * (p[0] == q[0]))


def _precedes(p, q):
    return p[2] * ((p[1] < q[1]) | ((p[1] == q[1]) & (q[2] == 0)))


def _concordant(p, q):
    return _precedes(p, q) * ((p[0] > q[0]) + 0.5 * (p[0] == q[0]))


def l_moment(*rows):
    """Hosking's (1990) combination of the order statistics."""
    r, ordered = len(rows), np.sort(np.broadcast_arrays(*rows), axis=0)
    return sum((-1) ** k * math.comb(r - 1, k) * ordered[r - 1 - k] for k in range(r)) / r


def distance_covariance(p, q, r, s):
    return abs(p[0] - q[0]) * (abs(p[1] - q[1]) - 2 * abs(p[1] - r[1]) + abs(r[1] - s[1]))


def _log(y):
    """The logarithm in floats, taken as 0 at 0."""
    return np.log(np.where(y > 0, y, 1).astype(float))


def _finite_ratio(wins, losses):
    return wins / np.where(losses == 0, np.nan, losses)


# Each function with its parts. All parts but the first stand in a denominator or under a root.
DERIVED = {
    "kendall_tau": _normalised(*PLAIN["kendall_tau_a"]),
    "spearman_rho": _normalised(spearman, 3),
    "correlation": _normalised(*PLAIN["covariance"]),
    "std": (lambda _, v: np.sqrt(v), [PLAIN["variance"], PLAIN["variance"]]),
    "skewness": (lambda m, v: m / v**1.5, [PLAIN["third_moment"], PLAIN["variance"]]),
    "kurtosis": (lambda m, v: m / v**2 - 3, [PLAIN["fourth_moment"], PLAIN["variance"]]),
    "gini_index": (lambda d, m: d / (2 * m), [PLAIN["gini_mean_difference"], PLAIN["mean"]]),
    "auc": (np.divide, [(_ranked_pair, 2), (lambda p, q: (1 - p[1]) * q[1], 2)]),
    "somers_d": (np.divide, [PLAIN["kendall_tau_a"], (lambda p, q: sign(p[0] - q[0]) ** 2, 2)]),
    "concordance_index": (np.divide, [(_concordant, 2), (_precedes, 2)]),
    "win_odds": (
        _finite_ratio,
        [PLAIN["probabilistic_index"], (lambda p, q: (p > q) + 0.5 * (p == q), 2)],
    ),
    "win_ratio": (_finite_ratio, [(lambda p, q: 1 * (p < q), 2), (lambda p, q: 1 * (p > q), 2)]),
    "l_scale": (lambda value: value, [(l_moment, 2)]),
    "l_skewness": (np.divide, [(l_moment, 3), (l_moment, 2)]),
    "l_kurtosis": (np.divide, [(l_moment, 4), (l_moment, 2)]),
    "theil_index": (lambda e, m: e / m - np.log(m), [(lambda p: p * _log(p), 1), PLAIN["mean"]]),
    "atkinson_index": (lambda log, m: 1 - np.exp(log) / m, [(_log, 1), PLAIN["mean"]]),
    "concentration_index": (
        lambda c, m: c / (2 * m),
        [(lambda p, q: (p[0] - q[0]) * sign(p[1] - q[1]), 2), (lambda p: p[0], 1)],
    ),
    "distance_correlation": _normalised(distance_covariance, 4),
}
ODDS = ["win_odds", "win_ratio"]
ON_TUPLES = [*PLAIN, *ODDS]
BUILT_INS = {name: (lambda value: value, [part]) for name, part in PLAIN.items()} | DERIVED
ORDERS = {name: max(order for _, order in parts) for name, (_, parts) in BUILT_INS.items()}
TWO_COLUMNS = {"covariance", "kendall_tau_a", "hoeffding_d", "distance_correlation", "somers_d"}
TWO_COLUMNS |= {"kendall_tau", "spearman_rho", "correlation", "auc", "concentration_index"}
WIDTHS = {name: 1 + (name in TWO_COLUMNS) for name in BUILT_INS} | {"concordance_index": 3}
# Those whose last column is 0 or 1.
WITH_STATUS = {"auc", "concordance_index"}

rational = np.frompyfunc(Fraction, 1, 1)


def monomials(u, degree):
    """The columns of a local polynomial in u, (n, p), the constant first."""
    choose = itertools.combinations_with_replacement
    terms = [term for size in range(degree + 1) for term in choose(range(u.shape[1]), size)]
    return np.column_stack([u[:, list(term)].prod(axis=1) for term in terms])


def weights(z, points, bandwidth, kernel="epanechnikov", degree=0, sample_weight=None):
    """The weight of each row at each point, (P, n), up to a factor for each point."""
    z = np.asarray(z, dtype=float).reshape(len(z), -1)
    result = []
    for point in np.reshape(points, (-1, z.shape[1])):
        u = (z - point) / bandwidth
        w = KERNELS[kernel](np.abs(u)).prod(axis=1)
        if sample_weight is not None:
            w = w * sample_weight
        if degree:
            x = monomials(u, degree)
            w = w * (x @ np.linalg.solve((x.T * w) @ x, np.eye(x.shape[1])[0]))
        result.append(w)
    return np.array(result)


@functools.lru_cache(maxsize=64)
def _permutations(n, order):
    return np.array([*itertools.permutations(range(n), order)], dtype=int).reshape(-1, order).T


def sums(g, y, slots, exact=False):
    """Σ w1(i1)…wk(ik)·g(y_i1, …, y_ik) and Σ w1(i1)…wk(ik), over tuples of distinct rows."""
    tuples = _permutations(len(y), len(slots))
    weighted = np.all([w[rows] != 0 for w, rows in zip(slots, tuples, strict=True)], axis=0)
    rows = tuples[:, weighted]
    y = np.asarray(y, dtype=float)
    if exact:
        y, slots = rational(y), [rational(w) for w in slots]
    weight = np.prod([w[row] for w, row in zip(slots, rows, strict=True)], axis=0)
    values = g(*(y[row].T for row in rows))
    if exact:
        values = rational(values.astype(object))
    return (weight * values).sum(), weight.sum()


def u_statistic(g, y, slots, exact=False):
    numerator, denominator = sums(g, y, slots, exact)
    return float(numerator / denominator) if denominator else np.nan


def queries(w, tuples, order):
    """The weights of each query's slots."""
    return [[row] * order for row in w] if tuples is None else w[np.asarray(tuples)]


def values(g, order, y, w, tuples=None, exact=False):
    """Equation (1) at each point of `w`, or at each of the `tuples` of points."""
    return np.array([u_statistic(g, y, slots, exact) for slots in queries(w, tuples, order)])


def built_in(name, y, w, tuples=None, exact=False, values=values):
    function, parts = BUILT_INS[name]
    with np.errstate(all="ignore"):
        return function(*(values(g, order, y, w, tuples, exact) for g, order in parts))


def cancellation(w, tuples, order):
    """By what factor negative weights shrink each denominator: 1 if there are none."""
    factors = []
    for slots in queries(w, tuples, order):
        rows = np.zeros(w.shape[1])
        signed, absolute = (sums(lambda *_: 0, rows, s)[1] for s in (slots, np.abs(slots)))
        factors.append(absolute / max(abs(signed), 1e-30 * absolute) if absolute else 1.0)
    return np.array(factors)


# The rest takes O(n²) for each point, for samples too large to enumerate. The tests hold it to
# the definitions above.


def distinct_sum(*factors):
    """Σ f1(i1)…fk(ik) over distinct rows, by inclusion and exclusion along the last axis."""
    if not factors:
        return 1.0
    first, *rest = factors
    merged = ([*rest[:s], first * rest[s], *rest[s + 1 :]] for s in range(len(rest)))
    return first.sum(axis=-1) * distinct_sum(*rest) - sum(distinct_sum(*m) for m in merged)


_POWERS = {
    3: [(1, (3, 0, 0)), (-3, (2, 1, 0)), (2, (1, 1, 1))],
    4: [(1, (4, 0, 0, 0)), (-4, (3, 1, 0, 0)), (6, (2, 1, 1, 0)), (-3, (1, 1, 1, 1))],
}


def quadratic_values(g, order, y, w, tuples=None, exact=False):
    """As `values`, for any g of order 2 and the built-ins of other orders."""
    slots = [w] * order if tuples is None else [w[column] for column in np.transpose(tuples)]
    if order == 2:
        matrix = np.array(g(y.T[..., :, None], y.T[..., None, :]), dtype=float)
        np.fill_diagonal(matrix, 0)
        numerator = ((slots[0] @ matrix) * slots[1]).sum(axis=1)
    elif order == 1:
        numerator = slots[0] @ g(y.T)
    elif g is l_moment:
        numerator = _l_moment_sum(order, y, w)
    elif y.ndim == 1:
        numerator = sum(
            c * distinct_sum(*(w * y**power for w, power in zip(slots, powers, strict=True)))
            for c, powers in _POWERS[order]
        )
    elif order == 3:
        numerator = _spearman_sum(g, y, w)
    elif order == 4:
        numerator = _distance_sum(g, y, w)
    else:
        numerator = _hoeffding_sum(y, w)
    return numerator / distinct_sum(*slots)


def _spearman_sum(g, y, w):
    # g(p, q, r) = s(p, q)·t(p, r), and a row below all others makes either factor 1.
    p, q, lowest = y.T[:, :, None], y.T[:, None, :], [-np.inf, -np.inf]
    s, t = 1.0 * g(p, q, lowest), 1.0 * g(p, lowest, q)
    return (w * ((w @ s.T) * (w @ t.T) - w**2 @ (s * t).T)).sum(axis=1)


def _l_moment_sum(order, y, w):
    """Each row's value, times the weight of the tuples in which it has each rank."""
    y, w = np.sort(y), w[:, np.argsort(y)]

    def subsets_before(w, size):
        sums = np.ones_like(w)
        for _ in range(size):
            sums = np.cumsum(np.pad(w * sums, [(0, 0), (1, 0)])[:, :-1], axis=1)
        return sums

    total = 0
    for k in range(order):
        ways = subsets_before(w, order - 1 - k) * subsets_before(w[:, ::-1], k)[:, ::-1]
        total += (-1) ** k * math.comb(order - 1, k) * (w * ways) @ y
    return total * math.factorial(order - 1)


def _distance_sum(g, y, w):
    """Each pair, or pair of pairs, times the weight of the rows that complete its tuple."""
    # g reads the same column twice for a distance variance, and that shows in one trial tuple.
    trial = g(*np.array([[0, 0], [1, 3], [0, 0], [0, 0]]))
    a, b = (abs(y[:, None, j] - y[:, j]) for j in {1: (0, 0), 3: (0, 1), 9: (1, 1)}[trial])
    total, squares = w.sum(axis=1, keepdims=True), (w**2).sum(axis=1, keepdims=True)

    def pairs(u, v):
        return ((u @ (a * b)) * v).sum(axis=1)

    def triples(u, v, t):
        return (u * (v @ a) * (t @ b)).sum(axis=1) - pairs(u, v * t)

    same = pairs(w * (total**2 - squares - 4 * total * w + 4 * w**2), w) + 2 * pairs(w**2, w**2)
    shared = triples(w * (total - w), w, w) - triples(w, w**2, w) - triples(w, w, w**2)
    every = ((w @ a) * w).sum(axis=1) * ((w @ b) * w).sum(axis=1)
    return same - 2 * shared + every - 4 * triples(w**2, w, w) - 2 * pairs(w**2, w**2)


def _hoeffding_sum(y, w):
    left, low = y[:, None, 0] <= y[:, 0], y[:, None, 1] <= y[:, 1]
    others = ~np.eye(len(y), dtype=bool)
    masks = [1.0 * (x & v & others) for x in (left, ~left) for v in (low, ~low)]
    a, b, c, d = singles = [w @ mask for mask in masks]
    aa, bb, cc, dd = (one**2 - w**2 @ mask for one, mask in zip(singles, masks, strict=True))
    return 30 * (w * (aa * dd + bb * cc - 2 * a * b * c * d)).sum(axis=1)
