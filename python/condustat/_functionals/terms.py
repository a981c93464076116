"""The functions g whose weighted means make up a statistic, and how the core calls them."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any, Literal, Self

import numpy as np

from condustat import _core
from condustat._inputs.tables import describe_outcome
from condustat._types import Floats

_FREED_VALUES = 3 << 20
# float64 ends at 10^±308, and a sum over tuples needs room above its g.
_MOST_DIGITS = 290


@dataclass(frozen=True)
class BuiltInTerm:
    """One of the core's sums, on some columns of y."""

    name: str
    order: int
    columns: tuple[int, ...]
    fast_on_tuples: bool = True
    # Whether g is smooth in y, so that tied values are nothing special to it.
    smooth: bool = False
    # What y must be, if g takes its logarithm.
    domain: Literal["positive", "non-negative"] | None = None
    # The power to which g raises each of its columns.
    degree: int = 0

    def check(self, y: Floats, owner: str, names: Sequence[str], sizes: dict[int, float]) -> None:
        """Refuse y outside the domain of g, or of a size at which g leaves the range of floats.

        `sizes` collects the largest size in each column, for the other terms.
        """
        if self.domain is not None:
            self._check_sign(y[:, self.columns[0]], owner, names)
        if self.degree:
            sizes |= {j: _core.largest_size(y[:, j]) for j in {*self.columns} - sizes.keys()}
            digits = [math.log10(sizes[j] or 1) for j in self.columns]
            if abs(self.degree * sum(digits)) > _MOST_DIGITS:
                column = self.columns[int(np.abs(digits).argmax())]
                raise ValueError(
                    f"{owner} takes powers of y, which leave the range of float64: the largest "
                    f"size in {describe_outcome(names, column)} is {sizes[column]:.3g}. Change "
                    "the unit of y."
                )

    def _check_sign(self, values: Floats, owner: str, names: Sequence[str]) -> None:
        if count := np.count_nonzero(values <= 0 if self.domain == "positive" else values < 0):
            raise ValueError(
                f"{owner} takes logarithms, so {describe_outcome(names, self.columns[0])} must be "
                f"{self.domain}; {count:,} value(s) are not, such as {values.min():g}. Leave those "
                "rows out, or use gini_index, which allows zeros and debts."
            )

    def is_enumerated(self, on_tuples: bool) -> bool:
        return on_tuples and not self.fast_on_tuples

    def on_columns(self, *columns: int) -> Self:
        return replace(self, columns=tuple(columns[j] for j in self.columns))

    def to_core(self, n_columns: int, diagonal: bool, sampled: bool) -> _core.Term:
        return _core.Term.built_in(self.name, self.columns, diagonal)


@dataclass(frozen=True)
class CutTerm(BuiltInTerm):
    """A quantile of one column, or the mean on one side of it. It has no g."""

    # The share of the weight below the cut: one for all the queries, or one for each.
    levels: tuple[float, ...] = ()

    @property
    def level(self) -> float:
        return self.levels[0]

    @property
    def is_quantile(self) -> bool:
        return self.name == "quantile"

    @property
    def tails(self) -> tuple[float, float]:
        """The shares of the weight below and above the cut; 1 for a side that needs no rows."""
        below, above = self.name != "upper_mean", self.name != "lower_mean"
        return self.level if below else 1.0, 1 - self.level if above else 1.0

    @property
    def reach(self) -> float:
        """Times m^(−1/3), the levels over which m rows show a density (Hall and Sheather, 1988)."""
        if not 0 < self.level < 1:
            return 0.0
        normal = NormalDist()
        x, critical = normal.inv_cdf(self.level), normal.inv_cdf(0.975)
        return math.cbrt(1.5 * (critical * normal.pdf(x)) ** 2 / (2 * x**2 + 1))

    def of_queries(self, queries: Iterable[Any]) -> Self:
        if len(self.levels) == 1:
            return self
        return replace(self, levels=tuple(self.levels[j] for j in queries))

    def to_core(self, n_columns: int, diagonal: bool, sampled: bool) -> _core.Term:
        return _core.Term.cut(self.name, self.columns[0], self.levels, self.reach)


@dataclass(frozen=True)
class One:
    """g = 1, for the total weight alone."""

    order: int

    def to_core(self, n_columns: int, diagonal: bool, sampled: bool) -> _core.Term:
        return _core.Term.one(self.order)


@dataclass(frozen=True, eq=False)
class UserTerm:
    """A user's g, on some columns of y or on all of them."""

    g: Callable[..., Any]
    order: int
    symmetric: bool
    compile: bool
    columns: tuple[int, ...] | None = None
    smooth: bool = False

    def is_enumerated(self, on_tuples: bool) -> bool:
        return True

    def on_columns(self, *columns: int) -> Self:
        chosen = columns if self.columns is None else tuple(columns[j] for j in self.columns)
        return replace(self, columns=chosen)

    def table(self, y: Floats) -> Floats:
        """g of each of a few rows with each, without compiling it."""
        columns = (y if self.columns is None else y[:, self.columns]).T.copy()
        tiles = _Tiles(replace(self, compile=False), len(columns), False)
        if not self.compile:
            return tiles.fill(columns, len(y), columns.copy(), False)
        with np.errstate(all="ignore"):
            values = tiles.one_by_one([columns[:, :, None], columns[:, None]])
        return _as_tile(values, (len(y), len(y)))

    def to_core(self, n_columns: int, diagonal: bool, sampled: bool) -> _core.Term:
        columns = range(n_columns) if self.columns is None else self.columns
        # Both orders of a pair have one weight on the diagonal, so native code that averages them
        # halves the values that the core must store and weigh.
        both_orders = self.compile and self.order == 2 and diagonal
        both_orders &= not (self.symmetric or sampled)
        tiles = _Tiles(self, len(columns), both_orders)
        capsule = None if tiles.compiled is None else tiles.compiled.capsule
        symmetric = self.symmetric or both_orders
        return _core.Term.user(tiles.fill, self.order, columns, symmetric, capsule)


Term = BuiltInTerm | UserTerm


class _Tiles:
    """Evaluates a user's g on the flat buffers that the core hands over."""

    def __init__(self, term: UserTerm, n_columns: int, both_orders: bool) -> None:
        self.g, self.order, self.n_columns = term.g, term.order, n_columns
        self.compiled, self.both_orders = None, both_orders
        if term.compile:
            from condustat._functionals.compile import compile_tiles

            self.compiled = compile_tiles(term.g, term.order, n_columns, both_orders)
        else:
            # glibc keeps freed blocks as large as the largest that it has seen freed. Without this
            # it would hand g's temporaries back to the system, to be faulted in for each tile.
            np.empty(_FREED_VALUES)

    def fill(self, heads: Floats, n_heads: int, tails: Floats, paired: bool) -> Floats:
        heads = heads.reshape(self.order - 1, self.n_columns, n_heads)
        tails = tails.reshape(self.n_columns, -1)
        shape: tuple[int, ...] = tails.shape[1:]
        if not paired and self.order > 1:
            heads, tails, shape = heads[..., None], tails[:, None, :], (n_heads, *shape)
        arguments = [a[0] if self.n_columns == 1 else a for a in (*heads, tails)]
        # Tuples without weight, such as a repeated row, may give 0/0. The core ignores those.
        with np.errstate(all="ignore"):
            if self.compiled is None:
                values = self.g(*arguments)
            else:
                values = self.one_by_one([*heads, tails])
                if self.both_orders:
                    values = 0.5 * values + 0.5 * self.one_by_one([tails, *heads])
        return _as_tile(values, shape)

    def one_by_one(self, arguments: list[Floats]) -> Floats:
        """Rerun in Python a tile on which compiled code failed, to raise the user's exception."""
        g = getattr(self.g, "py_func", self.g)
        arguments = [np.moveaxis(a, 0, -1) for a in np.broadcast_arrays(*arguments)]
        shape = arguments[0].shape[:-1]
        column = 0 if self.n_columns == 1 else slice(None)
        values = [g(*(a[index][column] for a in arguments)) for index in np.ndindex(shape)]
        return np.reshape(values, shape)


def _as_tile(values: Any, shape: tuple[int, ...]) -> Floats:
    tile = np.asarray(values)
    if tile.dtype.kind not in "biufO" or values is None:
        raise ValueError(f"g must return real numbers; got {values!r:.60}.")
    if tile.shape != shape:
        # A g that ignores an argument leaves its axis at length 1, but it drops no axis.
        lengths = zip(tile.shape, shape, strict=False)
        if tile.ndim != len(shape) or any(got not in (1, wanted) for got, wanted in lengths):
            raise ValueError(
                f"g must return one number for each tuple, an array of shape {shape}; got shape "
                f"{tile.shape}. Write it with elementwise NumPy operations."
            )
        tile = np.broadcast_to(tile, shape)
    return np.require(tile, np.float64, ["C", "A", "W"])
