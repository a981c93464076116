"""`summary()`: the same content as text and as HTML."""

import textwrap
from dataclasses import dataclass
from html import escape
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy import special

from condustat._inference.hypotheses import WaldTest
from condustat._inputs.covariates import Covariates
from condustat._inputs.data import Data
from condustat._regression.first_step import Estimates
from condustat._regression.fitted import Fitted
from condustat._regression.fitting import Outcome
from condustat._regression.settings import Settings
from condustat._types import Floats
from condustat._windows.arguments import is_automatic


@dataclass(frozen=True, repr=False)
class Summary:
    """A report on a fitted model. It prints as text, and shows as a table in a notebook."""

    title: str
    facts: dict[str, str]
    header: list[str]
    rows: list[list[str]]
    notes: list[str]

    def as_text(self) -> str:
        """Return the report as plain text."""
        table = [self.header, *self.rows]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = [
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
            for row in table
        ]
        width, indent = len(lines[0]), max(map(len, self.facts)) + 2
        facts = [f"{name.ljust(indent)}{value}" for name, value in self.facts.items()]
        notes = [textwrap.fill(note, max(width, 72)) for note in self.notes]
        heavy, light = "=" * width, "-" * width
        return "\n".join(
            [self.title, heavy, *facts, heavy, lines[0], light, *lines[1:], heavy, *notes]
        )

    def as_html(self) -> str:
        """Return the report as HTML, with the user's names escaped."""
        facts = "".join(_html_row(pair) for pair in map(list, self.facts.items()))
        header = "".join(f"<th>{escape(cell)}</th>" for cell in self.header)
        # The classes keep notebooks from typesetting a name such as $x$.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">\n'
            f"<table>\n<caption>{escape(self.title)}</caption>\n{facts}</table>\n"
            f"<table>\n<thead><tr>{header}</tr></thead>\n"
            f"<tbody>\n{''.join(map(_html_row, self.rows))}</tbody>\n</table>\n"
            + "".join(f"<p>{escape(note)}</p>\n" for note in self.notes)
            + "</div>"
        )

    def __repr__(self) -> str:
        return self.as_text()

    def _repr_html_(self) -> str:
        return self.as_html()


class Description(NamedTuple):
    """What a summary says about the data and the settings, kept because the data are not."""

    title: str
    facts: dict[str, str]
    notes: list[str]


def describe(settings: Settings, data: Data, outcome: Outcome) -> Description:
    fitted, estimates, adjusted = outcome
    covariates, solved = data.covariates, fitted.solved
    title = (
        f"U-statistic regression of {settings.statistic.name}({', '.join(data.y_names)}) "
        f"on {', '.join(covariates.names)}"
    )
    facts = {
        "Observations": f"{len(data.z):,}",
        "Errors": solved.noise.units.description,
        "Link": solved.link.name,
        "First step": _first_step(settings, estimates),
    }
    if settings.route == "windows":
        facts["Bandwidth"] = _bandwidth(settings, covariates, estimates.bandwidth)
    if any(adjusted):
        facts["Margins"] = f"adjusted for z: {', '.join(compress(data.y_names, adjusted))}"
    rule = f" (by {settings.lam})" if isinstance(settings.lam, str) else ""
    penalty = f"{'adaptive Lasso' if settings.delta else 'Lasso'}, lam = {fitted.lam:.3g}{rule}"
    penalties = [penalty] * bool(fitted.lam) + ["splines by REML"] * bool(solved.model.smooths)
    facts["Penalty"] = "; ".join(penalties) or "none"
    notes = []
    if solved.edge.n_held:
        notes.append(
            f"{solved.edge.n_held:,} of the first step's values lay on the edge of the link's "
            "domain, and were held inside it."
        )
    if settings.options.n_tuples and settings.route != "pairs":
        notes.append(f"Each first-step estimate sampled {settings.options.n_tuples:,} tuples.")
    if solved.model.smooths:
        notes.append("s(...) is a spline without its trend, with its effective degrees of freedom.")
    return Description(title, facts, notes)


def summarise(fitted: Fitted, description: Description, confidence_level: float) -> Summary:
    model, table = fitted.model, fitted.table
    limits, names = table.limits(confidence_level), ["intercept", *model.linear.terms.names]
    with np.errstate(divide="ignore", invalid="ignore"):
        pvalues = 2 * special.stdtr(table.freedom, -np.abs(table.estimates / table.scale))
    columns = {"coef": fitted.coefficients, "refit": table.estimates, "std err": table.stderr}
    tail = 50 * (1 - confidence_level)
    columns |= {f"{tail:.4g}%": limits[:, 0], f"{100 - tail:.6g}%": limits[:, 1]}
    if not fitted.lam:
        del columns["refit"]
    shown = ~np.isnan(table.stderr[: len(names)])
    rows = [
        [names[i], *(_number(column[i]) for column in columns.values()), _pvalue(pvalues[i])]
        for i in np.flatnonzero(shown)
        if i or (model.intercept and model.mirror is None)
    ]
    for name, freedom in fitted.smooth_freedom.items():
        rest = [""] * (len(columns) - 1)
        rows.append([name, f"{freedom:.1f} df", *rest, _pvalue(_test(fitted, name).pvalue)])
    notes = list(description.notes)
    if fitted.lam:
        notes.insert(
            0,
            "Standard errors, intervals and p-values belong to the unpenalised refit on the "
            "selected terms, and take that selection as given.",
        )
    if dropped := [name for name, kept in zip(names, shown, strict=True) if not kept]:
        listed = f": {', '.join(dropped)}" if len(dropped) <= 12 else ""
        notes.insert(0, f"Dropped {len(dropped)} of {len(names) - 1} terms{listed}.")
    if np.isinf(table.stderr[: len(names)]).any():
        notes.append(
            "A term with an infinite error is collinear with others, or decided by one cluster."
        )
    test, constancy = _test(fitted, None), "too few clusters to test"
    if test.df or test.pvalue == 1:
        constancy = f"{test.statistic:.4g} on {test.df} df, p-value {_pvalue(test.pvalue)}"
    facts = description.facts | {"Constancy": constancy}
    return Summary(description.title, facts, ["term", *columns, "p-value"], rows, notes)


def _first_step(settings: Settings, estimates: Estimates) -> str:
    if settings.route != "windows":
        return "pseudo-values of the rows" if settings.route == "rows" else "all pairs of rows"
    tuples = estimates.tuples
    kind = "points on the diagonal" if tuples is None else f"tuples of {tuples.shape[1]} points"
    if not settings.has_design and is_automatic(settings.bandwidth):
        return f"{len(estimates.values):,} {kind}, in disjoint windows"
    options = settings.options
    return f"{len(estimates.values):,} {kind}, {options.kernel} kernel, degree {options.degree}"


def _bandwidth(settings: Settings, covariates: Covariates, widths: Floats) -> str:
    parts = []
    for j, (name, scale) in enumerate(zip(covariates.names, covariates.scales, strict=True)):
        width = scale.decode_width(np.median(widths[..., j], keepdims=True).ravel())[0]
        if isinstance(width, np.timedelta64):
            shown = f"{width / np.timedelta64(1, 'D'):.3g} days"
        else:
            shown = "exact match" if covariates.exact[j] else f"{width:.3g}"
        parts.append(shown if len(covariates.names) == 1 else f"{name}: {shown}")
    varies = (is_automatic(settings.bandwidth) and not covariates.exact.all()) or widths.ndim == 2
    return ", ".join(parts) + " (typical; it varies with z)" * varies


def _test(fitted: Fitted, terms: str | None) -> WaldTest:
    """NaN if there are too few clusters."""
    try:
        return fitted.wald_test(terms)
    except ValueError:
        return WaldTest(np.nan, 0, np.nan)


def _number(value: float) -> str:
    return f"{value:.4f}" if 1e-3 <= abs(value) < 1e5 or value == 0 else f"{value:.3e}"


def _pvalue(value: float) -> str:
    return "<0.001" if value < 0.001 else "" if np.isnan(value) else f"{value:.3f}"


def _html_row(cells: list[str]) -> str:
    values = "".join(f"<td>{escape(cell)}</td>" for cell in cells[1:])
    return f'<tr><th style="text-align: left">{escape(cells[0])}</th>{values}</tr>\n'
