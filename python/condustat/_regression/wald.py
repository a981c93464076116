"""The tests of a fitted model's terms."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from condustat._inference.hypotheses import WaldTest, combined, wald_test
from condustat._regression.first_step import Solved
from condustat._regression.fitted import Fitted
from condustat._regression.model import Model
from condustat._types import Flags, Floats

# A restriction with more than this part in an undetermined direction can't be tested.
_UNDETERMINED = 1e-3


@dataclass(frozen=True)
class Tests:
    """Terms are marked among the model's own, and then the levels of an eliminated category."""

    fitted: Fitted

    @property
    def solved(self) -> Solved:
        return self.fitted.solved

    @property
    def model(self) -> Model:
        return self.fitted.model

    def wald_test(self, terms: Any) -> WaldTest:
        """Of terms as `UStatRegression.wald_test` takes them."""
        own = self.model.intercepts
        if own is None:
            hidden = self.fitted.hidden
            if (
                hidden is not None
                and isinstance(terms, str)
                and terms == self.fitted.support.covariates.names[hidden]
            ):
                raise ValueError(
                    f"{terms!r} has no test, since no pair of rows crosses its levels."
                )
            return self.of_terms(None if terms is None else self.flags(terms), terms)
        if terms is None:
            tests = [self.of_terms(None)] if self.model.names else []
            has_levels = own.category.names and self.solved.level_test is not None
            return _jointly(tests + ([self.of_levels()] if has_levels or not tests else []))
        tested, levels = np.split(self.flags(terms), [len(self.model.names)])
        tests = [self.of_terms(tested, terms)] if tested.any() else []
        if levels.all():
            tests.append(self.of_levels())
        elif levels.any():
            places = 1 + own.category.place + np.flatnonzero(levels)
            table = self.fitted.table
            ratios = table.uncertainty.centre[places] / table.stderr[places]
            pvalues = table.uncertainty.pvalue()[places]
            tests += [
                WaldTest(t * t, 1, p)
                for t, p in zip(ratios.tolist(), pvalues.tolist(), strict=True)
            ]
        return _jointly(tests)

    def of_levels(self) -> WaldTest:
        if self.solved.level_test is None:
            raise ValueError(
                "A test of the levels needs several that each hold more than one cluster, and "
                "enough rows for an estimate from either half."
            )
        return self.solved.level_test

    def of_terms(self, tested: Flags | None, terms: Any = None) -> WaldTest:
        """Of the model's own terms, or of all of them. An error quotes the `terms` as given."""
        model, solved = self.model, self.solved
        every = np.r_[model.linear.spread > 0, np.ones(len(model.smooth_of_column), np.bool_)]
        # A lone spline's test is that of constancy, and must not give a second answer.
        is_all = tested is None or (bool(model.smooths) and (tested >= every).all())
        tested, is_given = every if tested is None else tested, tested is not None
        if is_all and solved.constancy is not None:
            return solved.constancy
        free, smooth = model.restrictions(tested)
        straight = self.fitted.second_step.restrictions(free)
        if not len(straight) + len(smooth) and is_given:
            raise ValueError(
                f"terms must add something to the rest of the basis; got {terms!r}, which the "
                "other terms reproduce on the design. Test the collinear terms together."
            )
        test = self._test_both(straight, smooth, np.zeros(len(straight)))
        is_lost = not test.df and ((free | (not is_given)) & model.free.absorbed).any()
        return WaldTest(np.nan, 0, np.nan) if is_lost else test

    def test_value(self, value: Any) -> WaldTest:
        """Test that θ equals `value` everywhere."""
        model, link = self.model, self.solved.link
        if not isinstance(value, Real) or not link.domain[0] < float(value) < link.domain[1]:
            raise ValueError(
                f"value must be a number inside the domain of the {link.name} link, "
                f"{link.domain}; got {value!r}."
            )
        values = np.zeros(len(self.solved.fit.parameters))
        values[0] = link(np.array([value], np.float64))[0] - model.offset
        if not model.has_level and abs(values[0]) > 1e-12:
            fixed = self.fitted.theta(np.array([model.offset]))[0]
            raise ValueError(
                f"value must be {fixed:g} for a model without an intercept; got {value!r}."
            )
        if not model.has_level and self.fitted.n_slots > 1:
            return self.wald_test(None)
        if model.has_level and value in self.fitted.bounds:
            # θ can leave a bound in one direction only, and then so does its mean.
            mean = self.solved.noise.uncertainty(
                self.solved.fit.parameters[:1], self.solved.fit.bread[:1]
            )
            step, tail = mean.centre[0] - values[0], mean.pvalue(values[0])[0] / 2
            is_inside = (value == self.fitted.bounds[0]) == (
                step * link.slope(np.array([1.0 * value]))[0] > 0
            )
            return WaldTest(
                float((step / mean.stderr[0]) ** 2), 1, float(tail if is_inside else 1 - tail)
            )
        count = model.free_parameters.stop
        straight, smooth = np.split(np.eye(len(values)), [count])
        test = self._test_both(straight, smooth, values[:count])
        has_levels = model.intercepts is not None and self.solved.level_test is not None
        return _jointly([test, self.of_levels()]) if has_levels else test

    def _test_both(self, straight: Floats, smooth: Floats, values: Floats) -> WaldTest:
        """A trend would be lost among a spline's many columns, so it has a test of its own too."""
        tests = [self.test(straight, values, False)] if len(straight) or not len(smooth) else []
        if len(smooth):
            both = np.vstack([straight, smooth])
            tests.append(self.test(both, np.append(values, np.zeros(len(smooth))), True))
        return combined(tests) if len(tests) > 1 else tests[0]

    def test(self, restrictions: Floats, values: Floats, involves_smooths: bool) -> WaldTest:
        """Test that `restrictions` times the parameters equals `values`."""
        solved = self.solved
        parameters, bread = solved.fit
        if involves_smooths:
            # Penalties divide a curve among the terms that can all take it, as a shared spline and
            # those of the categories can. So they go, and only what is then determined is tested.
            (parameters, bread), undetermined = solved.unpenalised
            turn, sizes, _ = np.linalg.svd(restrictions @ undetermined)
            determined = turn.T[np.count_nonzero(sizes > _UNDETERMINED) :]
            restrictions, values = determined @ restrictions, determined @ values
        combinations = restrictions @ bread
        variances, directions = np.linalg.eigh(combinations @ solved.noise.gram @ combinations.T)
        kept = variances > 1e-10 * variances.max(initial=0)
        whitening = (directions[:, kept] / np.sqrt(variances[kept])).T
        estimates = whitening @ (restrictions @ parameters - values)
        floor = (
            self.fitted.second_step.rounding**2 * solved.total_weight
            + 1e-20 * estimates @ estimates
        )
        return wald_test(estimates, whitening @ combinations, solved.noise, floor)

    def flags(self, terms: Any) -> Flags:
        """Mark the terms given by position, or by their own name, a spline's or a covariate's."""
        asked = [terms] if isinstance(terms, str | Integral) else list(terms)
        if not asked:
            raise ValueError("terms must name at least one term, or be None; got none.")
        count, own = len(self.model.names), self.model.intercepts
        tested = np.zeros(count + (0 if own is None else max(len(own.shares) - 1, 1)), np.bool_)
        places, listed = np.arange(count), self.fitted.table.names
        if own is not None:
            places = own.category.spliced(places, np.arange(count, len(tested)))
        for term in asked:
            is_position = isinstance(term, Integral) and not isinstance(term, bool)
            if is_position and 0 <= int(term) < len(places):
                tested[places[int(term)]] = True
            elif isinstance(term, str) and (found := self._named(term)) is not None:
                tested[:count] |= found
                tested[count:] |= self._is_eliminated(term)
            elif isinstance(term, str) and term in listed:
                tested[places[listed.index(term)]] = True
            else:
                linear = self.model.linear.terms.names[:20]
                names = dict.fromkeys(
                    [*self.fitted.support.covariates.names, *linear, *self.fitted.splines]
                )
                raise ValueError(
                    f"terms must hold positions or names from {[*names]}; got {term!r}."
                )
        return tested

    def _named(self, name: str) -> Flags | None:
        model, covariates = self.model, self.fitted.support.covariates.names
        # In a basis that the user gave, "z" is the term beside z^2.
        is_term = name in model.names and self.fitted.formula_terms is None and not model.smooths
        if name in covariates and not is_term:
            if None in model.uses and len(covariates) > 1:
                raise ValueError(
                    "terms can't name a covariate if the basis has a function or a transformer, "
                    f"whose terms may use any; got {name!r}. Name the terms."
                )
            return model.involving(self.fitted.positions(covariates.index(name)))
        if name in self.fitted.splines:
            return self.fitted.splines[name]
        if self.fitted.formula_terms is not None and name in self.fitted.formula_terms:
            return self.fitted.flags_of(self.fitted.formula_terms[name])
        return None

    def _is_eliminated(self, name: str) -> bool:
        """Whether it names the eliminated category, or the formula's term for that."""
        if (own := self.model.intercepts) is None:
            return False
        term = (self.fitted.formula_terms or {}).get(name)
        is_term = term is not None and not term.names.isdisjoint(own.category.names)
        return is_term or name == self.fitted.support.covariates.names[own.category.position]


def _jointly(tests: list[WaldTest]) -> WaldTest:
    """Tests of separate restrictions, as one."""
    if len(tests := [test for test in tests if not np.isnan(test.pvalue)] or tests[:1]) == 1:
        return tests[0]
    statistic, df = sum(test.statistic for test in tests), sum(test.df for test in tests)
    return WaldTest(statistic, df, combined(tests).pvalue)
