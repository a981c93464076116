"""`Comparison`: what `compare` found, as a frame, a summary or a figure."""

from typing import Any, NamedTuple

import numpy as np

from condustat._checks import probability
from condustat._compare.errors import uncertainty_of
from condustat._compare.groups import Entry
from condustat._functionals.traits import UNBOUNDED, Range
from condustat._inputs.frames import build_frame
from condustat._plots import Panel, plot_panels
from condustat._report.render import Summary
from condustat._report.summary import number, pvalue_text
from condustat._types import Floats


class Setting(NamedTuple):
    """What a result keeps of its call. `neutral` is None unless the functional is a comparison."""

    title: str
    quantity: str
    facts: dict[str, str]
    by: str
    labels: list[Any]
    reference: int
    sizes: Floats  # each group's effective rows after balancing
    allowed: Range
    neutral: float | None
    has_terms: bool
    library: str


class Comparison:
    """Groups against a reference, as returned by `compare`. It keeps none of the observations.

    Attributes
    ----------
    reference : object
        The label of the reference.
    n_effective : dict
        Kish's effective number of rows in each group, after reweighting.
    """

    def __init__(self, entries: list[Entry], setting: Setting) -> None:
        self.reference = setting.labels[setting.reference]
        self.n_effective = dict(zip(setting.labels, setting.sizes.tolist(), strict=True))
        self._entries, self._setting = sorted(entries, key=lambda entry: entry.group), setting

    def to_frame(self, confidence_level: float = 0.95) -> Any:
        """Return a table with a row for each term of each group but the reference.

        The terms ``raw`` and ``adjusted`` are differences from the reference, before and after
        balancing; or for a comparison, its value against the reference. Differences also get
        ``explained``, which is ``raw`` less ``adjusted``, and its parts. These are one for each
        term of the formula, such as ``explained: age``, and ``explained: rest``.

        Parameters
        ----------
        confidence_level : float, default 0.95

        Returns
        -------
        data frame
            Of the library that the data came in, with the columns ``group``, ``term``, ``value``,
            ``stderr``, ``lower``, ``upper`` and ``pvalue``. That tests for no difference.
        """
        entries = [entry for entry in self._entries if not entry.own]
        names = "value", "stderr", "lower", "upper", "pvalue"
        columns: dict[str, Any] = {
            "group": [self._setting.labels[entry.group] for entry in entries],
            "term": [entry.term for entry in entries],
        }
        columns |= zip(names, self._table(entries, confidence_level).T.copy(), strict=True)
        return build_frame(columns, self._setting.library)

    def summary(self, confidence_level: float = 0.95) -> Summary:
        """Return the table of `to_frame`, with each group's own values and effective size.

        Parameters
        ----------
        confidence_level : float, default 0.95

        Returns
        -------
        Summary
            As from `UStatRegression.summary`.
        """
        setting, tail = self._setting, 50 * (1 - probability("confidence_level", confidence_level))
        rows = [
            [self._name(entry), *map(number, numbers), "" if entry.own else pvalue_text(pvalue)]
            for entries in self._shown()
            for entry, (*numbers, pvalue) in zip(
                entries, self._table(entries, confidence_level), strict=True
            )
        ]
        notes = ["Adjusted values give every group the target's means of the terms."]
        notes *= setting.has_terms
        if setting.neutral is not None:
            notes.append(
                f"The reference, {self.reference}, is the first of the two points. P-values test "
                f"the value {setting.neutral:.4g}."
            )
        elif setting.has_terms:
            notes.append("Explained is raw less adjusted, and its parts add up to it.")
        header = [setting.by, "value", "std err", f"{tail:.4g}%", f"{100 - tail:.6g}%", "p-value"]
        return Summary(setting.title, setting.facts, header, rows, notes)

    def plot(self, ax: Any = None, *, confidence_level: float = 0.95, **style: Any) -> Any:
        """Draw the rows of `summary` with their intervals. Needs matplotlib.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            It gets the rows of `to_frame`. A new figure also has a panel of the groups' own values.
        confidence_level : float, default 0.95
        **style
            Passed to matplotlib.

        Returns
        -------
        matplotlib.axes.Axes
            That with the rows of `to_frame`.
        """
        setting, panels = self._setting, []
        for entries in self._shown():
            table, title = self._table(entries, confidence_level), setting.quantity
            names = [self._name(entry) + self._size(entry) for entry in entries]
            line = None if entries[0].own else setting.neutral
            if setting.neutral is None and not entries[0].own:
                title, line = f"{title}: difference", 0.0
            panels.append(Panel(names, table[:, 0], table[:, 2:4], title, line))
        return plot_panels(ax, panels, style)

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()

    def _shown(self) -> list[list[Entry]]:
        """The groups' own values if they have any, and then the rest."""
        shown = [e for e in self._entries if self._setting.has_terms or e.term == "raw"]
        kinds = ([entry for entry in shown if entry.own == own] for own in (True, False))
        return [entries for entries in kinds if entries]

    def _name(self, entry: Entry) -> str:
        label = self._setting.labels[entry.group]
        against = f" {'minus' if self._setting.neutral is None else 'against'} {self.reference}"
        return f"{label}{against * (not entry.own)}, {entry.term}"

    def _size(self, entry: Entry) -> str:
        setting = self._setting
        if entry.term != "adjusted" or not (entry.own or setting.neutral is not None):
            return ""
        groups = [entry.group] + [setting.reference] * (not entry.own)
        return f"\neffective n = {' and '.join(f'{setting.sizes[g]:,.0f}' for g in groups)}"

    def _table(self, entries: list[Entry], confidence_level: float) -> Floats:
        """The value, standard error, limits and p-value of entries of one kind."""
        alpha, setting = 1 - probability("confidence_level", confidence_level), self._setting
        is_difference = setting.neutral is None and not entries[0].own
        allowed = Range(UNBOUNDED, "identity") if is_difference else setting.allowed
        measured = [entry.measured for entry in entries]
        uncertainty = uncertainty_of(measured, allowed)
        found = uncertainty.interval(alpha), uncertainty.pvalue(setting.neutral or 0.0)
        return np.column_stack([np.array(measured)[:, :2], *found])
