"""A fitted model: its predictions, intervals and tests."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from condustat._additive.term import chunks
from condustat._checks import probability
from condustat._functionals.traits import Bounds
from condustat._inference.uncertainty import Uncertainty
from condustat._lazy import lazy
from condustat._regression.first_step import Solved
from condustat._regression.levels import ByLevel, Intercepts
from condustat._regression.model import Model
from condustat._regression.second_step import Path, SecondStep
from condustat._regression.support import Support
from condustat._regression.terms import FormulaTerm
from condustat._types import Columns, Flags, Floats, Indices
from condustat._warnings import warn

UNMEASURED = (
    "Some limits span the whole range, because they rest on a term that no row informs, or that "
    "one cluster decides, such as its own indicator. Leave that term out, or merge categories."
)


class Table(NamedTuple):
    """The terms as a user sees them, with the contrasts of an eliminated category. The arrays
    have the intercept first. Errors belong to the refit on the selected terms, and a dropped
    term's are NaN.
    """

    names: list[str]
    coefficients: Floats
    stderr: Floats
    uncertainty: Uncertainty


@dataclass(frozen=True)
class Fitted:
    """`b` is the second step's solution at `lam`."""

    second_step: SecondStep
    lam: float
    b: Floats
    support: Support
    n_slots: int
    bounds: Bounds  # of θ
    is_bounded: bool  # whether predictions are held within them
    formula_terms: dict[str, FormulaTerm] | None  # a formula's terms

    @property
    def solved(self) -> Solved:
        return self.second_step.solved

    @property
    def model(self) -> Model:
        return self.solved.model

    @lazy
    def coefficients(self) -> Floats:
        """The intercept, and then each term's."""
        return self.second_step.coefficients(self.b)

    @lazy
    def table(self) -> Table:
        model, solved = self.model, self.solved
        kept = (self.b != 0) | ((self.lam == 0) & model.free.factor.any(axis=0))
        to_coefficients, unknown = self.second_step.refit(kept)
        estimates = to_coefficients @ solved.fit.parameters
        estimates[0] += model.offset
        combinations, names, gradient = to_coefficients @ solved.fit.bread, model.names, None
        if (own := model.intercepts) is not None and own.category.names:
            names = own.category.spliced(np.array(names, object), own.category.names).tolist()
            gradient = own.of_contrasts(len(estimates))
            estimates = own.listed(estimates, own.own.estimates)
            combinations = own.listed(combinations, 0.0)
        stderr = solved.noise.stderr(combinations)
        uncertainty = solved.noise.uncertainty(estimates, combinations)
        if own is not None and gradient is not None:
            stderr = own.widened(uncertainty._replace(stderr=stderr), gradient).stderr
            uncertainty = own.widened(uncertainty, gradient)
        scale = uncertainty.stderr
        readout = np.eye(len(kept)) if model.mirror is None else model.mirror.readout
        coefficients = self.listed(self.coefficients)
        for flags, value, arrays in (
            (unknown, np.inf, (stderr, scale)),
            (~kept, np.nan, (stderr, scale)),
            (model.free.absorbed, np.nan, (coefficients, estimates)),
        ):
            for array in arrays:
                array[self.places[1 + np.flatnonzero((readout != 0) @ flags)]] = value
        if unknown.any() and model.has_level:
            stderr[0] = scale[0] = (
                np.inf
                if np.abs(model.free.centre / model.free.length @ model.free.undetermined).max()
                > 1e-5
                else stderr[0]
            )
        return Table(names, coefficients, stderr, uncertainty)

    @lazy
    def places(self) -> Indices:
        """Where the intercept and each of the model's own terms are in the table."""
        places, own = np.arange(1 + len(self.model.names)), self.model.intercepts
        if own is not None:
            places[1 + own.category.place :] += len(own.category.names)
        return places

    def listed(self, coefficients: Floats) -> Floats:
        """The intercept and the model's own coefficients, as the table lists them."""
        if (own := self.model.intercepts) is None or not own.category.names:
            return coefficients.copy()
        return own.listed(coefficients, self._shrunk(coefficients).own.estimates)

    @property
    def spreads(self) -> Floats:
        """Each listed term's standard deviation. A spline's columns have 1."""
        model, own = self.model, self.model.intercepts
        spreads = np.r_[model.linear.spread, np.ones(len(model.smooth_of_column))]
        if own is None:
            return np.asarray(spreads)
        return np.asarray(own.category.spliced(spreads, np.sqrt(own.shares * (1 - own.shares))[1:]))

    def path(self) -> Path:
        path = self.second_step.path()
        table = np.array([*map(self.listed, np.column_stack([path.intercept, path.coef]))])
        return Path(path.lam, table[:, 1:], table[:, 0], self.spreads)

    @lazy
    def level_estimates(self) -> Floats:
        return self._shrunk(self.coefficients).own.estimates

    @lazy
    def reference_levels(self) -> Intercepts:
        """Those behind intervals, which like a spline's have only part of the penalty."""
        return self._shrunk(self.coefficients, for_intervals=True)

    def _shrunk(self, coefficients: Floats, for_intervals: bool = False) -> Intercepts:
        """In place of the Lasso, the levels of an ordinary category shrink towards their mean."""
        own = self.model.intercepts
        assert own is not None
        is_penalised = self.lam and own.category.names
        return own.shrunk(coefficients[1:], for_intervals) if is_penalised else own

    @lazy
    def level_shifts(self) -> Floats:
        """What each level adds to the intercept."""
        assert self.model.intercepts is not None
        return self.level_estimates - self.model.intercepts.means @ self.coefficients[1:]

    def stderr(self, combinations: Floats, by_level: ByLevel) -> Floats:
        """Of some combinations of the score, with these derivatives by the levels' estimates."""
        stderr = self.solved.noise.stderr(combinations)
        return self._widened(Uncertainty(stderr, stderr, stderr), by_level).stderr

    def on_link(self, centre: Floats, combinations: Floats, by_level: ByLevel) -> Uncertainty:
        return self._widened(self.solved.noise.uncertainty(centre, combinations), by_level)

    def _widened(self, uncertainty: Uncertainty, by_level: ByLevel) -> Uncertainty:
        if by_level is None:
            return uncertainty
        return self.reference_levels.widened(uncertainty, by_level)

    @lazy
    def splines(self) -> dict[str, Flags]:
        """The terms that a table shows as one row."""
        if self.formula_terms is not None:
            return {name: self.flags_of(w) for name, w in self.formula_terms.items() if w.keys}
        owners = np.array([None] * len(self.model.linear.centre) + self.model.smooth_of_column)
        return {name: owners == name for name in self.model.smooth_of_column}

    def freedom_of(self, flags: Flags) -> float:
        """The effective degrees of freedom of some terms."""
        linear, smooth = np.split(flags, [len(self.model.linear.centre)])
        own = self.solved.freedom[self.model.free_parameters.stop :]
        kept = self.coefficients[1 : 1 + len(linear)] != 0
        return float(np.count_nonzero(linear & kept) + np.resize(own, len(smooth)) @ smooth)

    @property
    def hidden(self) -> int | None:
        """The position of the category after a formula's |."""
        absorbed, own = self.solved.absorbed, self.model.intercepts
        return None if absorbed is None or (own and own.category.names) else absorbed.position

    @property
    def is_ambiguous(self) -> bool:
        """Whether other coefficients fit as well. The Lasso chooses among them by its penalty."""
        return self.lam == 0 and bool(self.model.free.undetermined.size)

    def positions(self, covariate: int) -> range:
        """Where a covariate is among the columns, in each argument of g."""
        count = len(self.support.covariates.names)
        return range(covariate, count * self.n_slots, count)

    def predict(self, points: tuple[Any, ...]) -> Floats:
        columns = self.columns(points)
        theta = np.empty(len(columns[0]))
        for rows, part in chunks(columns):
            theta[rows] = self._theta(part)
        if self.is_ambiguous:
            self.model.blank(theta, columns)
        return theta

    def predict_interval(self, points: tuple[Any, ...], confidence_level: float) -> Floats:
        alpha = 1 - probability("confidence_level", confidence_level)
        solved, columns = self.solved, self.columns(points)
        ends, is_silent = np.empty((len(columns[0]), 2)), False
        for rows, part in chunks(columns):
            features, unknown = self.model.features(part)
            index = self.model.offset + features @ solved.fit.parameters
            by_level = None
            if (own := self.model.intercepts) is not None:
                by_level = own.at(own.codes(part), np.ones(len(index)))
                index += by_level @ self.reference_levels.own.estimates
            uncertainty = self.uncertainty(self._theta(part), index, features, unknown, by_level)
            is_silent |= bool(np.isinf(uncertainty.stderr[~unknown]).any())
            ends[rows] = uncertainty.interval(alpha)
            ends[rows][unknown & self.is_ambiguous] = solved.link.domain
        if is_silent:
            warn(UNMEASURED)
        return ends

    def uncertainty(
        self, theta: Floats, index: Floats, features: Floats, unknown: Flags, by_level: ByLevel
    ) -> Uncertainty:
        """That of `theta`, if the fit without the Lasso has Λ(θ) = `index`, and its derivatives by
        the parameters are the `features`.
        """
        solved, link = self.solved, self.solved.link
        step = features @ (solved.reference.parameters - solved.fit.parameters)
        combinations = features @ solved.reference.bread
        if link.is_log:  # The step from the fit is a relative change in θ itself.
            rise = np.maximum(step, 0)
            step, combinations = step - rise + np.log1p(rise), combinations / (1 + rise)[:, None]
        on_link = self.on_link(index + step, combinations, by_level)
        on_link.stderr[unknown] = np.inf
        return on_link._replace(transform=partial(self._from_link, theta), estimate=theta)

    def _from_link(self, theta: Floats, limits: Floats) -> Floats:
        link, edge = self.solved.link, self.solved.edge
        limits = np.sort(np.reshape(link.inverse(limits.ravel()), (-1, 2)))  # It may decrease.
        if edge.n_held:  # The data allow the edge itself.
            low, high = link.domain
            extent = high - low
            if np.isinf(extent):
                extent = float(np.median(np.abs(theta - (low if np.isfinite(low) else high))))
            near = 2 * edge.margin * extent
            limits[limits[:, 0] < low + near, 0] = low
            limits[limits[:, 1] > high - near, 1] = high
        return np.asarray(limits.clip(*self.bounds))

    def flags_of(self, term: FormulaTerm) -> Flags:
        linear = [name in term.names for name in self.model.linear.terms.names]
        smooth = [s.key in term.keys for s in self.model.smooths for _ in s.penalty]
        return np.array(linear + smooth, np.bool_)

    def columns(self, points: tuple[Any, ...]) -> Columns:
        """The user's points, encoded: each covariate of each argument of g."""
        if len(points) != self.n_slots:
            wanted = "1 set of points, z, as its design is diagonal"
            if self.n_slots > 1:
                wanted = f"{self.n_slots} sets of points, z1 to z{self.n_slots}"
            raise TypeError(f"This model predicts from {wanted}; got {len(points)}.")
        names = ["z"] if self.n_slots == 1 else [f"z{slot + 1}" for slot in range(self.n_slots)]
        covariates = self.support.covariates
        slots = [covariates.encode(*pair) for pair in zip(points, names, strict=True)]
        if len({len(slot) for slot in slots} - {1}) > 1:
            raise ValueError(
                f"{' and '.join(names)} must have the same length, or be single points; got "
                f"{[len(slot) for slot in slots]}."
            )
        columns = np.broadcast_arrays(
            *(
                column % period if period else column
                for slot in slots
                for column, period in zip(slot.T, covariates.periods, strict=True)
            )
        )
        if (
            self.hidden is not None
            and np.ptp([columns[j] for j in self.positions(self.hidden)], 0).any()
        ):
            raise ValueError(
                f"{' and '.join(names)} must have the same {covariates.names[self.hidden]!r}, "
                "since the model compares rows only within its levels."
            )
        self.support.check(columns)
        return columns

    def _theta(self, columns: Columns) -> Floats:
        return self.theta(self.index(columns))

    def index(self, columns: Columns) -> Floats:
        """Λ(θ)."""
        index = self.model.terms.combine(columns, self.coefficients[1:])
        index += self.coefficients[0]
        if (own := self.model.intercepts) is not None:
            index += self.level_shifts[own.codes(columns)]
        return index

    def theta(self, index: Floats) -> Floats:
        """θ where Λ(θ) is `index`."""
        theta = np.asarray(self.solved.link.inverse(index), np.float64)
        return theta.clip(*self.bounds) if self.is_bounded else theta
