"""What every basis has in common, and how any `basis` argument becomes terms."""

from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, MISSING, dataclass, fields
from typing import Any, ClassVar

import numpy as np

from condustat._additive.term import Joined, Term
from condustat.basis._custom import FunctionTerms, TransformerTerms
from condustat.basis._terms import contrasts
from condustat.basis._variables import Variable

# The Lasso works on an r × r matrix.
MAX_TERMS = 1000


class Basis:
    """The base class of the built-in bases.

    ``+`` joins a basis to another, to a function or to a scikit-learn transformer. No basis has a
    constant term: that is the model's intercept. Each applies to the covariates that are numbers
    or dates (as days since 1970), and on tuples to those of every argument of g. Categorical
    covariates follow, once, as contrasts with their first category.
    """

    def __add__(self, other: Any) -> "Basis":
        return Sum((*_parts(self), *_parts(other)))

    def __radd__(self, other: Any) -> "Basis":
        return Sum((*_parts(other), *_parts(self)))


@dataclass(frozen=True, repr=False)
class Sum(Basis):
    """Bases joined with ``+``."""

    parts: tuple[Any, ...]

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.parts))


@dataclass(frozen=True, repr=False)
class Family(Basis, ABC):
    """A basis of one kind, in all the continuous covariates or in the chosen `columns`."""

    _: KW_ONLY
    columns: Any = None

    sparse: ClassVar[bool] = True

    @property
    def additive(self) -> bool:
        return True

    @abstractmethod
    def terms(self, variables: list[Variable]) -> Term:
        """Its terms in the given continuous variables."""

    def __repr__(self) -> str:
        shown = [
            f"{field.name}={value!r}"
            for field in sorted(fields(self), key=lambda field: field.name == "columns")
            if (value := getattr(self, field.name)) is not field.default or field.default is MISSING
        ]
        return f"{type(self).__name__}({', '.join(shown)})"


def expand(basis: Any, variables: list[Variable], flat: bool) -> Joined:
    """The terms of a `basis` argument on a design. `flat` says that z came as one plain column."""
    continuous = [variable for variable in variables if not variable.categorical]
    terms: list[Term] = []
    for part in _parts(basis):
        if isinstance(part, Family):
            terms.append(part.terms(_chosen(part.columns, variables)))
        elif not _is_transformer(part):
            terms.append(FunctionTerms(part, variables, flat))
        elif continuous:
            terms.append(TransformerTerms(part, continuous))
    # A function sees the categories itself, so on its own it gives the whole basis.
    if any(isinstance(part, Family) or _is_transformer(part) for part in _parts(basis)):
        terms += contrasts(variables)
    return Joined(terms)


def check_basis(basis: Any) -> None:
    """Raise unless `basis` is a built-in basis, a function or a transformer."""
    _parts(basis)


def is_additive(basis: Any) -> bool:
    """Whether each term is known to be a function of one variable."""
    return all(isinstance(part, Family) and part.additive for part in _parts(basis))


def is_sparse(basis: Any) -> bool:
    """Whether a curve may well need only a few of the terms, so that selecting them makes sense."""
    return all(not isinstance(part, Family) or part.sparse for part in _parts(basis))


def check_size(n_terms: int) -> None:
    if n_terms > MAX_TERMS:
        raise ValueError(
            f"basis must have at most {MAX_TERMS:,} terms, counting one for each category; "
            f"got {n_terms:,}."
        )


def _parts(basis: Any) -> tuple[Any, ...]:
    if isinstance(basis, Sum):
        return basis.parts
    usable = isinstance(basis, Family) or _is_transformer(basis) or callable(basis)
    if not usable or isinstance(basis, type):
        raise TypeError(
            "basis must be from condustat.basis, such as Polynomial(3), or a function, or a "
            f"scikit-learn transformer; got {basis!r}."
        )
    return (basis,)


def _is_transformer(part: Any) -> bool:
    return hasattr(part, "fit") and hasattr(part, "transform")


def _chosen(columns: Any, variables: list[Variable]) -> list[Variable]:
    if columns is None:
        return [variable for variable in variables if not variable.categorical]
    first = [variable for variable in variables if variable.slot == 0]
    allowed: dict[Any, str] = {
        key: v.covariate for v in first if not v.categorical for key in (v.covariate, v.position)
    }
    keys = np.atleast_1d(np.asarray(columns, dtype=object)).tolist()
    if not keys or any(key not in allowed for key in keys):
        raise ValueError(
            "columns must hold names or positions of continuous covariates "
            f"({', '.join(map(repr, allowed))}); got {columns!r}."
        )
    return [v for v in variables if v.covariate in {allowed[key] for key in keys}]
