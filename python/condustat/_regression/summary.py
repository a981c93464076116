"""`summary()`: the same content as text and as HTML."""

import textwrap
from dataclasses import dataclass
from html import escape
from typing import NamedTuple

import numpy as np
from scipy import special

from condustat._regression.fitted import Fitted
from condustat._regression.observed import Observed
from condustat._regression.settings import Settings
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
    has_intercept: bool


def describe(settings: Settings, fitted: Fitted, observed: Observed) -> Description:
    sample = observed.placement.request.sample
    covariates, n_used = sample.covariates, len(observed.tuples)
    title = (
        f"U-statistic regression of {settings.statistic.name}({', '.join(sample.y_names)}) "
        f"on {', '.join(covariates.names)}"
    )
    clusters = f" in {sample.n_groups:,} clusters" if sample.n_groups else ""
    kind = "points on the diagonal" if fitted.n_slots == 1 else f"tuples of {fitted.n_slots} points"
    penalty = "adaptive Lasso" if settings.delta else "Lasso"
    rule = f" (by {settings.lam})" if isinstance(settings.lam, str) else ""
    facts = {
        "Observations": f"{sample.n_rows:,}{clusters}",
        "Link": fitted.link.name,
        "Design": f"{n_used:,} {kind}" + " (automatic)" * observed.automatic,
        "Kernel": f"{settings.options.kernel}, degree {settings.options.degree}",
        "Bandwidth": _bandwidth(settings, observed),
        "Penalty": f"{penalty}, lam = {fitted.lam:.3g}{rule}" if fitted.lam else "none",
    }
    robust = ", summed within clusters" if sample.n_groups else ""
    notes = [f"Standard errors come from influence functions{robust}."]
    if n_dropped := int((~observed.used).sum()):
        notes.append(f"{n_dropped:,} design rows had no estimate, and were dropped.")
    if fitted.edge.n_pulled:
        notes.append(
            f"{fitted.edge.n_pulled:,} of {n_used:,} first-step estimates lay on the edge of the "
            "link's domain, and were pulled inside it."
        )
    if settings.options.n_tuples:
        notes.append(f"Each first-step estimate sampled {settings.options.n_tuples:,} tuples.")
    if settings.basis is None and not covariates.exact.all():
        notes.append(_glossary(fitted.chosen.terms.names))
    return Description(title, facts, notes, settings.fit_intercept)


def summarise(fitted: Fitted, description: Description, confidence_level: float) -> Summary:
    limits, (refit, stderr, freedom) = fitted.conf_int(confidence_level), fitted.inferred()
    with np.errstate(divide="ignore", invalid="ignore"):
        pvalues = 2 * special.stdtr(freedom, -np.abs(refit / stderr))
    coef = np.r_[fitted.intercept, fitted.coef]
    # Symmetry makes a comparison's intercept exactly 0, and its rounding error deserves no test.
    if abs(refit[0]) + stderr[0] < 1e-7 * np.linalg.norm(fitted.chosen.inference.problem.target):
        coef[0] = refit[0] = stderr[0] = limits[0] = 0
        pvalues[0] = np.nan
    names = ["intercept", *fitted.chosen.terms.names]
    columns = {"coef": coef, "refit": refit, "std err": stderr}
    tail = 50 * (1 - confidence_level)
    columns |= {f"{tail:.4g}%": limits[:, 0], f"{100 - tail:.6g}%": limits[:, 1]}
    if not fitted.lam:
        del columns["refit"]
    shown = ~np.isnan(stderr)
    rows = [
        [names[i], *(_number(column[i]) for column in columns.values()), _pvalue(pvalues[i])]
        for i in np.flatnonzero(shown)
        if i or description.has_intercept
    ]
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
    if len(fitted.chosen.inference.problem.span(shown[1:]).values) < shown[1:].sum():
        notes.append(
            "These terms are collinear: their sum is determined, but not each coefficient."
        )
    facts = description.facts | {"Constancy": _constancy(fitted)}
    return Summary(description.title, facts, ["term", *columns, "p-value"], rows, notes)


def _bandwidth(settings: Settings, observed: Observed) -> str:
    covariates, widths = observed.placement.request.sample.covariates, observed.placement.bandwidth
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


def _glossary(names: list[str]) -> str:
    """Explain the names of the default basis."""
    meaning = "Pk is the Legendre polynomial of degree k, over the covariate's range"
    if any(name.startswith("C1(rank(") for name in names):
        meaning = "Ck(u) is cos(k*pi*u)"
    ranked = any("(rank(" in name for name in names)
    return meaning + "; rank() maps a covariate's quantiles smoothly onto [0, 1]" * ranked + "."


def _constancy(fitted: Fitted) -> str:
    try:
        test = fitted.wald_test(None)
    except ValueError:
        return "too few clusters to test"
    return f"Wald {test.statistic:.4g} on {test.df} df, p-value {_pvalue(test.pvalue)}"


def _number(value: float) -> str:
    return f"{value:.4f}" if 1e-3 <= abs(value) < 1e5 or value == 0 else f"{value:.3e}"


def _pvalue(value: float) -> str:
    return "<0.001" if value < 0.001 else "" if np.isnan(value) else f"{value:.3f}"


def _html_row(cells: list[str]) -> str:
    values = "".join(f"<td>{escape(cell)}</td>" for cell in cells[1:])
    return f'<tr><th style="text-align: left">{escape(cells[0])}</th>{values}</tr>\n'
