"""What the package knows about a functional: its terms, and how their means give its value."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal, Self

import numpy as np

from condustat._functionals.slopes import checked_slope, complex_step
from condustat._functionals.terms import BuiltInTerm, CutTerm, Term, UserTerm
from condustat._functionals.traits import UNBOUNDED, Bounds, Invariance, Range, Win
from condustat._inputs.gaps import with_gaps_marked
from condustat._inputs.tables import describe_outcome
from condustat._lazy import lazy
from condustat._pickling import HoldsFunctions
from condustat._types import Floats

# Rounding moves a value of order 1 by less than this.
ROUNDING = 1e-12


@dataclass(frozen=True, eq=False, repr=False)
class Statistic(HoldsFunctions):
    """A term's mean, or a smooth function of other statistics."""

    name: str
    parts: "tuple[Term | Statistic, ...]"
    func: Callable[..., Any] | None = None
    # None if any number of columns from `min_columns` on will do.
    n_columns: int | None = None
    min_columns: int = 1
    link: str = "identity"
    tuple_link: str = "identity"
    # The range of the true value on the diagonal.
    bounds: Bounds = UNBOUNDED
    # Gives another range for some y, and None for the rest.
    special_range: Callable[[Floats], Range | None] | None = None
    # One entry for all the columns of y, or one for each. "auto" is found on trial tuples.
    invariance: Invariance | Literal["auto"] | tuple[Invariance | None, ...] | None = "auto"
    # Whether it shifts and scales with its one column, as a quantile does.
    equivariant: bool = False
    # Takes the values of `parts`, like `func`. It gives the share of a window's tuples that
    # inform a ratio, such as the pairs of a case and a control.
    information: Callable[..., Any] | None = None
    # How plots name it, if not by `name`. Any "{0}" and "{1}" stand for the columns of y.
    title: str | None = None
    # What the columns of y are, where their order matters.
    roles: tuple[str, ...] = ()
    # What a window holds when the statistic is 0/0 there.
    undefined_when: str = "a column of y is constant there"
    # Whether swapping the two columns of y makes no difference.
    exchangeable: bool = False
    comparison: bool = False
    win: Win | None = None
    diagonal_only: bool = False
    symmetric: bool = False
    # When θ(z1, z2) + θ(z2, z1) = 1.
    complementary: Literal["always", "untied", "never"] = "never"
    # Whether only the order of the values of y matters.
    ordinal: bool = False
    # Columns of y that must hold only 0 and 1.
    binary_columns: tuple[int, ...] = ()
    # Whether a row with a missing value in y stays, with the core's `MISSING` in its place.
    keeps_gaps: bool = False
    # Whether `func` is known to extend smoothly to complex numbers.
    analytic: bool = True

    @lazy
    def terms(self) -> tuple[Term, ...]:
        nested = (part.terms if isinstance(part, Statistic) else (part,) for part in self.parts)
        return tuple(dict.fromkeys(term for terms in nested for term in terms))

    @lazy
    def order(self) -> int:
        return max(term.order for term in self.terms)

    @lazy
    def enumerated(self) -> bool:
        return any(isinstance(term, UserTerm) for term in self.terms)

    @lazy
    def cuts(self) -> tuple[CutTerm, ...]:
        """The terms that need the weights to be a distribution, and rows beyond a quantile."""
        return tuple(term for term in self.terms if isinstance(term, CutTerm))

    @property
    def is_robust(self) -> bool:
        """Whether it is a function of quantiles alone, which the size of an outlier can't move."""
        return sum(term.is_quantile for term in self.cuts) == len(self.terms)

    @lazy
    def ordinal_columns(self) -> bool | tuple[bool, ...]:
        """Like `ordinal`, but for each column where only some of them enter by their order."""
        if self.ordinal or not isinstance(self.invariance, tuple):
            return self.ordinal
        return tuple(kind == "monotone" for kind in self.invariance)

    @property
    def is_linear(self) -> bool:
        """Whether it is a plain mean over single rows, which are then their own pseudo-values."""
        return self.order == 1 and self.func is None and not self.cuts

    def information_in(self, means: Floats) -> Floats:
        """The relative information in a row of each window, from the (N, terms) means."""
        if self.information is None:
            return np.ones(len(means))
        of_terms = dict(zip(self.terms, means.T, strict=True))
        with np.errstate(all="ignore"):
            return np.asarray(self.information(*self._of_parts(of_terms)), np.float64)

    def is_enumerated(self, on_tuples: bool) -> bool:
        """Whether some sum has no fast algorithm, and so costs m^k for m rows."""
        return any(term.is_enumerated(on_tuples) for term in self.terms)

    def range_for(self, y: Floats, on_tuples: bool = False) -> Range:
        """The range of the true value, given what the observations show of y's own."""
        if on_tuples and self.order > 1:
            unbounded = self.tuple_link == "identity"
            return Range(UNBOUNDED if unbounded else self.bounds, self.tuple_link)
        special = None if self.special_range is None else self.special_range(y)
        return special or Range(self.bounds, self.link)

    def on_columns(self, *columns: int) -> "Statistic":
        """The same statistic of some columns of a wider y."""
        self._check_width(len(columns))
        moved: dict[str, Any] = {
            "parts": tuple(part.on_columns(*columns) for part in self.parts),
            "n_columns": None,
            "min_columns": max(columns) + 1,
            "special_range": None,
            "invariance": "auto",
            "equivariant": False,
            "win": None,
            "roles": (),
            "binary_columns": tuple(columns[j] for j in self.binary_columns),
        }
        return self.with_traits(**moved)

    def with_traits(self, **traits: Any) -> "Statistic":
        # `replace` would call the constructor of a `Functional`, which takes other arguments.
        return Statistic(**{f.name: getattr(self, f.name) for f in fields(self)} | traits)

    def outcomes(self, y: Any) -> Any:
        """The user's y, as `read_data` should get it."""
        return with_gaps_marked(y, self.ordinal_columns) if self.keeps_gaps else y

    def check(self, y: Floats, tuple_order: int | None, names: Sequence[str] = ()) -> None:
        """Refuse observations or tuples of points that this statistic is not defined for."""
        self._check_width(y.shape[1])
        if len(y) < self.order:
            raise ValueError(
                f"{self.name} needs at least {self.order} rows; z and y have {len(y)} sample(s)."
            )
        for column in self.binary_columns:
            where = describe_outcome(names, column)
            check_status(y[:, column], self.name, where, self._listed_roles)
        sizes: dict[int, float] = {}
        for term in self.terms:
            if isinstance(term, BuiltInTerm):
                term.check(y, self.name, names, sizes)
        if tuple_order is not None and self.diagonal_only:
            raise ValueError(
                f"{self.name} is defined on the diagonal only, so its design (at) must be points, "
                "not tuples of them."
            )
        if tuple_order not in (None, self.order):
            raise ValueError(
                f"{self.name} has order {self.order}, but the tuples of its design (at) have "
                f"{tuple_order} points."
            )

    def _check_width(self, width: int) -> None:
        if width < self.min_columns or self.n_columns not in (None, width):
            needed = self.n_columns or f"at least {self.min_columns}"
            raise ValueError(
                f"{self.name} needs {needed} column(s) in y; got {width}.{self._listed_roles}"
            )

    @property
    def _listed_roles(self) -> str:
        return f" Its columns are, in order: {', '.join(self.roles)}." if self.roles else ""

    @lazy
    def is_one_mean(self) -> bool:
        """Whether the value is the mean of its one term, just as it is."""
        return self.func is None and not self.ordinal and self.parts == self.terms

    def value(self, means: Floats) -> Floats:
        """The statistic from the (N, terms) means. NaN where it is undefined."""
        return self.value_by_term([means[:, j] for j in range(means.shape[1])])

    def value_by_term(self, means: Sequence[Floats]) -> Floats:
        """As `value`, from an array for each term. They need only broadcast against each other."""
        if self.is_one_mean:
            return means[0].copy()
        shapes = {mean.shape for mean in means}
        shape = shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
        size = math.prod(shape)
        if not self.analytic:
            # A user's func gets flat arrays of its own.
            means = [np.broadcast_to(mean, shape).flatten() for mean in means]
        with np.errstate(all="ignore"):
            found = self._of_terms(dict(zip(self.terms, means, strict=True)))
        is_new = self.analytic and self.func is not None and not any(found is m for m in means)
        value = np.array(found, dtype=np.float64, order="C", copy=None if is_new else True)
        if value.shape not in (shape, (size,)):
            raise ValueError(
                f"func must return one number for each query, an array of shape {(size,)}; "
                f"got shape {value.shape}."
            )
        self._tidy(value.reshape(size))
        return value.reshape(shape)

    def _tidy(self, value: Floats) -> None:
        """Make infinities NaN, and move what rounding took past a bound back onto it."""
        low, high = self.bounds
        # Most values are well inside their range.
        places = ((value <= low + ROUNDING) | (value >= high - ROUNDING)).nonzero()[0]
        if not len(places):
            return
        edge = value[places]
        edge[np.isinf(edge)] = np.nan
        if math.isfinite(high):
            inside = ROUNDING if self.ordinal else 0.0
            edge[(low - ROUNDING <= edge) & (edge <= low + inside)] = low
            edge[(high - inside <= edge) & (edge <= high + ROUNDING)] = high
        value[places] = edge

    def gradient(self, means: Floats) -> Floats:
        """The derivatives of the value by the means, as (N, terms). NaN where it is undefined."""
        with np.errstate(all="ignore"):
            gradient = np.column_stack([self._slope(means, term) for term in self.terms])
        gradient[np.isnan(self.value(means))] = np.nan
        return gradient

    def _of_terms(self, means: dict[Term, Any]) -> Any:
        values = self._of_parts(means)
        return values[0] if self.func is None else self.func(*values)

    def _of_parts(self, means: dict[Term, Any]) -> list[Any]:
        return [p._of_terms(means) if isinstance(p, Statistic) else means[p] for p in self.parts]

    def _slope(self, means: Floats, term: Term) -> Floats:
        columns = dict(zip(self.terms, means.T, strict=True))

        def moved(value: Any) -> Any:
            return self._of_terms({t: value if t is term else m.copy() for t, m in columns.items()})

        return (complex_step if self.analytic else checked_slope)(moved, columns[term])

    def __repr__(self) -> str:
        return f"<functional {self.name} of order {self.order}>"

    def __deepcopy__(self, memo: object) -> Self:
        return self


def check_status(status: Floats, owner: str, where: str, advice: str) -> None:
    other = (status != 0) & (status != 1)
    if not other.any():
        return
    if len(codes := np.unique(status)) == 2:  # Either code could be the event.
        advice = f" If {codes[1]:g} marks an event, pass status == {codes[1]:g}."
    raise ValueError(
        f"{owner} needs the status, 0 or 1, in {where}; got {status[other.argmax()]:g}.{advice}"
    )


def compose(name: str, func: Callable[..., Any], parts: tuple[Statistic, ...]) -> Statistic:
    """A function of some statistics, with the traits that follow from theirs."""
    widths = {part.n_columns for part in parts} - {None}
    if len(widths) > 1:
        raise ValueError(
            "The functionals need different numbers of columns in y. Say which columns each one "
            "takes, as in ('variance', 0)."
        )
    return Statistic(
        name,
        parts,
        func,
        n_columns=next(iter(widths), None),
        min_columns=max(part.min_columns for part in parts),
        comparison=all(part.comparison for part in parts),
        diagonal_only=any(part.diagonal_only or part.order != parts[0].order for part in parts),
        symmetric=all(part.symmetric for part in parts),
        ordinal=all(part.ordinal for part in parts),
        binary_columns=tuple({j for part in parts for j in part.binary_columns}),
        keeps_gaps=all(part.keeps_gaps for part in parts),
        analytic=False,
    )
