"""The table of coefficients behind `to_frame`, the summary and the coefficient plot."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from condustat._checks import probability
from condustat._inference.hypotheses import WaldTest
from condustat._regression.fitted import Fitted
from condustat._regression.wald import Tests
from condustat._types import Indices

# The degrees of freedom that a spline may use beyond its trend, and still be read as a line.
_STRAIGHT = 0.5


class Row(NamedTuple):
    """A linear term, whose `refit` the inference is about; or a spline, which has `freedom`."""

    term: str
    statistic: float
    pvalue: float
    coef: float = np.nan
    refit: float = np.nan
    stderr: float = np.nan
    lower: float = np.nan
    upper: float = np.nan
    freedom: float | None = None

    @property
    def is_dropped(self) -> bool:
        return self.freedom is None and bool(np.isnan(self.stderr)) and not np.isnan(self.coef)


def linear_rows(fitted: Fitted, confidence_level: float) -> list[Row]:
    """The intercept if there is one, and the terms that belong to no spline."""
    shown = np.ones(1 + len(fitted.table.names), np.bool_)
    own = fitted.model.intercepts
    shown[0] = fitted.model.has_level and (own is None or bool(own.category.names))
    for flags in fitted.splines.values():
        shown[fitted.places[1:][flags]] = False
    return _rows(fitted, confidence_level, np.flatnonzero(shown))


def _rows(fitted: Fitted, confidence_level: float, places: Indices) -> list[Row]:
    """Those at some places of the table, in which the intercept is first."""
    names, coefficients, stderr, uncertainty = fitted.table
    names = ["(intercept)" if "intercept" in names else "intercept", *names]
    limits = uncertainty.interval(1 - probability("confidence_level", confidence_level))
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios, pvalues = uncertainty.centre / stderr, uncertainty.pvalue()
    rows = np.column_stack([ratios, pvalues, coefficients, uncertainty.centre, stderr, *limits.T])
    return [Row(names[i], *rows[i].tolist()) for i in places]


def without_levels(fitted: Fitted, rows: list[Row]) -> tuple[list[Row], list[Row]]:
    """The rows less an eliminated category's contrasts, and any one row that stands for those."""
    if (own := fitted.model.intercepts) is None or not (names := {*own.category.names}):
        return rows, []
    name, test = (
        fitted.support.covariates.names[own.category.position],
        test_if_possible(Tests(fitted).of_levels),
    )
    joint = Row(name, test.statistic, test.pvalue, freedom=len(names))
    return [row for row in rows if row.term not in names], [joint]


def spline_rows(fitted: Fitted) -> list[Row]:
    rows = []
    for name, flags in fitted.splines.items():
        test = test_if_possible(partial(Tests(fitted).of_terms, flags))
        rows.append(Row(name, test.statistic, test.pvalue, freedom=fitted.freedom_of(flags)))
    return rows


def shown_spline_rows(fitted: Fitted, confidence_level: float) -> list[Row]:
    """A spline that is all but straight is followed by its slope."""
    rows, n_linear = [], len(fitted.model.linear.centre)
    for row, flags in zip(spline_rows(fitted), fitted.splines.values(), strict=True):
        rows.append(row)
        curves = flags & (np.arange(len(flags)) >= n_linear)
        if flags[:n_linear].any() and fitted.freedom_of(curves) < _STRAIGHT:
            slopes = _rows(fitted, confidence_level, fitted.places[1:][flags & ~curves])
            rows += [each for each in slopes if not each.is_dropped]
    return rows


def test_if_possible(test: Callable[[], WaldTest]) -> WaldTest:
    """NaN if there are too few clusters."""
    try:
        return test()
    except ValueError:
        return WaldTest(np.nan, 0, np.nan)
