"""`table`: several fits side by side."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from condustat._estimator.estimator import UStatRegression
from condustat._inputs.frames import beside, build_frame
from condustat._regression.fitted import Fitted
from condustat._report.coefficients import Row, linear_rows, shown_spline_rows, without_levels
from condustat._report.render import Summary
from condustat._report.summary import SELECTION, number, pvalue_text

_STARS = 0.05, 0.01, 0.001


@dataclass(frozen=True, repr=False)
class Table(Summary):
    """Fits side by side, as returned by `table`. It prints as text, and shows in a notebook."""

    library: str = "pandas"

    def to_frame(self) -> Any:
        """Return the cells as text, with a column ``term`` and one for each fit."""
        terms, *columns = map(list, zip(*self.rows, *self.footer, strict=True))
        cells = dict(zip(self.header[1:], columns, strict=True))
        return build_frame(beside({"term": terms}, cells), self.library)


def table(fits: Mapping[Any, UStatRegression] | Iterable[UStatRegression]) -> Table:
    """Set regressions side by side, with each coefficient over its standard error.

    Parameters
    ----------
    fits : list or dict of UStatRegression
        A dict's keys name the columns, which are otherwise numbered.

    Returns
    -------
    Table
        With ``as_text()``, ``as_html()``, ``as_latex()`` and ``to_frame()``.

    Examples
    --------
    >>> import numpy as np, condustat as cs
    >>> data = dict(zip("abc", np.random.default_rng(0).normal(size=(3, 500))))
    >>> fits = [cs.regress("std", formula, data) for formula in ("a ~ b", "a ~ b + s(c)")]
    >>> list(cs.table(fits).to_frame())
    ['term', '(1)', '(2)']
    """
    if not isinstance(fits, Iterable):
        raise TypeError(f"fits must be a list or a dict of regressions; got {fits!r:.60}.")
    if not isinstance(fits, Mapping):
        fits = {f"({place})": fit for place, fit in enumerate(fits, 1)}
    if not fits or len({*map(str, fits)}) < len(fits):
        raise ValueError(f"fits must hold regressions with distinct names; got {[*fits]}.")
    for name, fit in fits.items():
        if not isinstance(fit, UStatRegression):
            raise TypeError(f"fits must hold regressions; got {type(fit).__name__} as {name!r}.")
        check_is_fitted(fit)
    columns = [{row.term: row for row in _rows_of(fit._fitted)} for fit in fits.values()]
    rows = []
    for term in dict.fromkeys(term for column in columns for term in column):
        above, below = zip(*(_cells(column.get(term)) for column in columns), strict=True)
        rows += [[term, *above], ["", *below]]

    # What all the fits share is said once.
    facts, footer, described = {}, [], [fit._facts.brief for fit in fits.values()]
    for name in dict.fromkeys(name for each in described for name in each):
        values = [each.get(name, "") for each in described]
        if len({*values}) == 1 and name != "Observations":
            facts[name] = values[0]
        else:
            footer.append([name, *values])
    stars = ", ".join(f"{'*' * count} p < {level}" for count, level in enumerate(_STARS, 1))
    notes = ["Coefficients are on the scale of the link, over their standard errors.", f"{stars}."]
    if any(row.freedom is not None for column in columns for row in column.values()):
        notes.append("A spline has its effective degrees of freedom, over the p-value of its test.")
    if any(fit.lam_ for fit in fits.values()):
        notes.append(f"After a Lasso, coefficients, {SELECTION}")
    library = next(iter(fits.values()))._library
    return Table("Regressions", facts, ["term", *map(str, fits)], rows, notes, footer, library)


def _rows_of(fitted: Fitted) -> list[Row]:
    linear, levels = without_levels(fitted, linear_rows(fitted, 0.95))
    return linear + levels + shown_spline_rows(fitted, 0.95)


def _cells(row: Row | None) -> tuple[str, str]:
    if row is None or row.is_dropped:
        return "" if row is None else "dropped", ""
    stars = "*" * np.count_nonzero(row.pvalue < np.array(_STARS))
    if row.freedom is None:
        return number(row.refit) + stars, f"({number(row.stderr)})"
    return f"{row.freedom:.1f} df{stars}", (text := pvalue_text(row.pvalue)) and f"[{text}]"
