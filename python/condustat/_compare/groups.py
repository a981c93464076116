"""The groups of a call to `compare`, and every quantity that it reports on them."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from condustat._compare.decompose import GroupFit, Linearised, as_balanced, as_observed, parts
from condustat._compare.errors import Measured, StandardErrors
from condustat._inference.dependence import Dependence
from condustat._lazy import lazy
from condustat._sums.population import Population
from condustat._sums.regressors import Regressors
from condustat._types import Floats


class Entry(NamedTuple):
    """A group's `own` value, or else its difference from the reference or comparison with it."""

    group: int
    term: str
    own: bool
    measured: Measured


@dataclass(frozen=True)
class Groups:
    """`x` has each group's columns, and `target_shares` each row's share of the target."""

    observed: Population
    balanced: Population
    x: list[Regressors]
    projections: dict[str, Floats]
    target_shares: Floats
    reference: int
    target: int | None

    @property
    def others(self) -> list[int]:
        return [group for group in range(len(self.x)) if group != self.reference]

    def comparisons(self) -> Iterator[Entry]:
        for group in self.others:
            pair, signs = (self.reference, group), self._signs(group, 1)
            raw = as_observed(replace(self.observed, pair=pair), self.x[0].width)
            yield Entry(group, "raw", False, found := self._measure(raw.value[0], raw, signs, True))
            if self.projections:
                each = as_balanced(replace(self.balanced, pair=pair), self._balanced_fits)
                found = self._measure(each.value[0], each, signs, False)
            yield Entry(group, "adjusted", False, found)

    def differences(self) -> Iterator[Entry]:
        raw = as_observed(self.observed, self.x[0].width)
        adjusted = as_balanced(self.balanced, self._balanced_fits) if self.projections else raw
        for term, each in ("raw", raw), ("adjusted", adjusted):
            for group, signs in enumerate(np.eye(len(self.x))):
                measured = self._measure(each.value[group], each, signs, each is raw)
                yield Entry(group, term, True, measured)
            yield from self._against_reference(term, each, each is raw)
        rest = raw.less(adjusted)
        del adjusted, each
        yield from self._against_reference("explained", rest, False)
        found = parts(self.observed, self._fits(self.observed), self.projections)
        for label, part in zip(self.projections, found, strict=True):
            yield from self._against_reference(f"explained: {label}", part, False)
            rest = rest.less(part)
        yield from self._against_reference("explained: rest", rest, False)

    def _against_reference(self, term: str, each: Linearised, is_raw: bool) -> Iterator[Entry]:
        for group in self.others:
            value = each.value[group] - each.value[self.reference]
            if self.projections or is_raw:
                measured = self._measure(value, each, self._signs(group, -1), is_raw)
            else:  # Without terms, exactly nothing is explained.
                measured = Measured(value, value, value, 1.0, 1.0)
            yield Entry(group, term, False, measured)

    def _measure(self, value: float, each: Linearised, signs: Floats, is_raw: bool) -> Measured:
        """Of the groups' values times their `signs`."""
        used = signs != 0
        influence, slopes = np.empty(len(each.influence)), signs[used] @ each.slopes[used]
        for sign, fit, rows in zip(signs, self._balanced_fits, self.observed.groups, strict=True):
            np.multiply(each.influence[rows], sign, out=influence[rows])
            if not is_raw:
                influence[rows] *= fit.inflation
                influence[rows] += self.target_shares[rows] * fit.x.times(slopes)
        errors = self._errors(tuple(used), is_raw)
        found = errors.measure(float(value), influence, np.nan_to_num(np.abs(each.value)).max())
        return found._replace(
            corrected_stderr=math.hypot(found.corrected_stderr, *each.extra_stderr[used])
        )

    @lazy
    def _errors(self) -> Callable[[tuple[bool, ...], bool], StandardErrors]:
        dependence, codes = Dependence.of(self.observed.data), self.observed.codes

        @lru_cache(1)
        def errors(used: tuple[bool, ...], is_raw: bool) -> StandardErrors:
            roles = (np.cumsum(used, dtype=np.float64) * used)[codes]
            shares = (self.observed if is_raw else self.balanced).shares
            shares = np.where(roles, shares, self.target_shares * (not is_raw))
            return StandardErrors(dependence, roles, shares, self.observed.n_jobs)

        return errors

    def _signs(self, group: int, of_reference: int) -> Floats:
        signs = np.zeros(len(self.x))
        signs[[group, self.reference]] = 1, of_reference
        return signs

    def _fits(self, weighted: Population) -> list[GroupFit]:
        clusters = weighted.data.groups
        return [
            GroupFit(
                x,
                weighted.shares[rows],
                clusters if clusters is None else clusters[rows],
                g == self.target,
            )
            for g, (x, rows) in enumerate(zip(self.x, weighted.groups, strict=True))
        ]

    @lazy
    def _balanced_fits(self) -> list[GroupFit]:
        return self._fits(self.balanced)
