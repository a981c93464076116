"""What `summary()` says."""

from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.special import erfc

from condustat._inputs.covariates import Covariates
from condustat._inputs.data import Data
from condustat._regression.first_step import Estimates
from condustat._regression.fitted import Fitted
from condustat._regression.fitting import Outcome
from condustat._regression.settings import Settings
from condustat._regression.wald import Tests
from condustat._report.coefficients import (
    Row,
    linear_rows,
    shown_spline_rows,
    test_if_possible,
    without_levels,
)
from condustat._report.render import Summary
from condustat._types import Floats
from condustat._windows.arguments import is_automatic

SELECTION = (
    "errors and p-values belong to the unpenalised refit on the selected terms, and take that "
    "selection as given."
)


class Description(NamedTuple):
    """What a summary says about the data and the settings, kept because the data are not."""

    title: str
    facts: dict[str, str]
    notes: list[str]
    brief: dict[str, str]  # for a column beside other fits


def describe(settings: Settings, data: Data, outcome: Outcome) -> Description:
    fitted, estimates, adjusted = outcome
    covariates, solved = data.covariates, fitted.solved
    kind = "Marginal" if settings.marginal else "U-statistic"
    title = f"{kind} regression of {settings.statistic.name}({', '.join(data.y_names)})"
    title += f" on {', '.join(covariates.names)}" * (not settings.has_formula)
    facts = {"Formula": settings.basis.text} if settings.has_formula else {}
    dropped = f" ({data.n_missing:,} dropped for missing values)" * bool(data.n_missing)
    facts |= {
        "Observations": f"{len(data.z):,}{dropped}",
        "Errors": solved.noise.description,
        "Link": solved.link.name,
        "First step": _first_step(settings, estimates),
    }
    if settings.route == "windows":
        facts["Bandwidth"] = _bandwidth(settings, covariates, estimates.bandwidth)
    absorbed = ""
    if solved.absorbed is not None:
        position, n_levels, n_idle = solved.absorbed
        absorbed = covariates.names[position]
        facts["Within"] = f"{n_levels:,} levels of {absorbed}"
        facts["Within"] += f" ({n_idle:,} can't inform slopes)" * bool(n_idle)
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
    if settings.has_formula and settings.on_tuples:
        win, larger = settings.statistic.win, data.y_names[0]
        if win is not None and win.by != "order":
            larger = f"{settings.statistic.name} when its term rises in the second of two rows"
        notes.append(
            f"This is a probabilistic index model: a positive coefficient means a larger {larger}."
        )
    if settings.has_formula and solved.model.smooths:
        notes.append("s(...) is a spline, with its effective degrees of freedom and joint test.")
    elif solved.model.smooths:
        notes.append("s(...) is a spline without its trend, with its effective degrees of freedom.")
    if lost := [*compress(solved.model.free.terms.names, solved.model.free.absorbed)]:
        notes.append(f"NaN, as constant within each level of {absorbed}: {', '.join(lost)}.")
    brief = {
        "Functional": "marginal " * settings.marginal + settings.statistic.name,
        "Outcome": ", ".join(data.y_names),
        "Link": facts["Link"],
        "Errors": facts["Errors"],
        **({"Within": absorbed} if absorbed else {}),
        "Observations": f"{len(data.z):,}",
    }
    return Description(title, facts, notes, brief)


def summarise(fitted: Fitted, description: Description, confidence_level: float) -> Summary:
    linear, tail = linear_rows(fitted, confidence_level), 50 * (1 - confidence_level)
    linear, levels = without_levels(fitted, linear)
    columns = {"coef": "coef", "refit": "refit", "std err": "stderr"}
    columns |= {f"{tail:.4g}%": "lower", f"{100 - tail:.6g}%": "upper"}
    if not fitted.lam:
        del columns["refit"]

    def cells(row: Row) -> list[str]:
        if row.freedom is not None:
            return [f"{row.freedom:.1f} df"] + [""] * (len(columns) - 1)
        return [number(getattr(row, name)) for name in columns.values()]

    every = linear + levels + shown_spline_rows(fitted, confidence_level)
    rows = [[r.term, *cells(r), pvalue_text(r.pvalue)] for r in every if not r.is_dropped]
    notes = list(description.notes)
    if levels:
        notes.append(
            f"{levels[0].term} has one row, with its joint test; to_frame() lists its levels."
        )
    if fitted.lam:
        notes.insert(0, f"Intervals, {SELECTION}")
    if dropped := [row.term for row in linear if row.is_dropped]:
        listed = f": {', '.join(dropped)}" if len(dropped) <= 12 else ""
        notes.insert(
            0, f"Dropped {len(dropped)} of {len(linear) - fitted.model.has_level} terms{listed}."
        )
    if any(row.stderr == np.inf for row in linear):
        notes.append(
            "A term with an infinite error is collinear with others, or decided by one cluster."
        )
    if any(
        row.pvalue > 0.01 and row.pvalue > 2 * erfc(abs(row.statistic) / 2**0.5) for row in linear
    ):
        notes.append(
            "Limits and p-values are more cautious than coef / std err where a few rows or "
            "clusters decide the error."
        )
    test, constancy = (
        test_if_possible(partial(Tests(fitted).wald_test, None)),
        "too few clusters or rows to test",
    )
    if test.df or test.pvalue == 1:
        constancy = f"p-value {pvalue_text(test.pvalue)}, on {test.df} df"
    facts = description.facts | {"Constancy": constancy}
    return Summary(description.title, facts, ["term", *columns, "p-value"], rows, notes)


def _first_step(settings: Settings, estimates: Estimates) -> str:
    if settings.route == "marginal":
        return "recentred influence values, for the whole population"
    if settings.route != "windows":
        pairs = (
            "pairs of rows within levels"
            if getattr(settings.basis, "absorbed", None)
            else "all pairs of rows"
        )
        return "pseudo-values of the rows" if settings.route == "rows" else pairs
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


def number(value: float) -> str:
    if np.isnan(value):
        return "NaN"
    return f"{value:.4f}" if 1e-3 <= abs(value) < 1e5 or value == 0 else f"{value:.3e}"


def pvalue_text(value: float) -> str:
    return "<0.001" if value < 0.001 else "" if np.isnan(value) else f"{value:.3f}"
