"""A small neural network, for what splines have no term for: a product of three covariates, an
oblique threshold, or effects that multiply.

Nothing in it is random, so it doesn't depend on the order of the rows, or on the order, the units
or the signs of the inputs.
"""

from typing import NamedTuple

import numpy as np

from condustat._additive.reml import bread_of
from condustat._types import Floats

# Budgets: the hidden units, and the steps in all and before the fit must show promise.
_UNITS, _STEPS, _FIRST_STEPS = 8, 40, 10
# The steps between two looks at its progress.
_LOOK = 5

# That of a weight, for inputs and residuals of variance 1.
_PRIOR_VARIANCE = 10.0

# What a degree of freedom must gain, in variances of the noise. Noise alone gains about 1, and a
# parameter that only exists under the alternative is charged as a jump's place is.
_CHARGE = 3


class Network(NamedTuple):
    """Σ outer·tanh(inner·[1, inputs]), and the leverages of the rows that it was fitted on."""

    inner: Floats
    outer: Floats
    leverages: Floats

    def __call__(self, inputs: Floats) -> Floats:
        return np.asarray(self.outer @ np.tanh(self.inner[:, 1:] @ inputs + self.inner[:, :1]))


def fit_network(
    inputs: Floats, residuals: Floats, weights: Floats, variance_factor: float
) -> Network | None:
    """None unless it gains its charge. `inputs` has a row for each; any line in them is free."""
    root = np.sqrt(weights / weights.mean())
    unit = float(np.sqrt(np.mean(np.square(root * residuals))))
    if not unit or np.count_nonzero(weights) < 2 * _UNITS * (len(inputs) + 2):
        return None
    centres, spreads = inputs.mean(axis=1), inputs.std(axis=1).clip(min=1e-300)
    x = np.vstack([np.ones(len(root)), (inputs - centres[:, None]) / spreads[:, None]])
    if (found := _least_squares(x, root, root * residuals / unit, variance_factor)) is None:
        return None
    slopes = found.inner[:, 1:] / spreads
    inner = np.column_stack([found.inner[:, 0] - slopes @ centres, slopes])
    return Network(inner, found.outer * unit, found.leverages)


def _least_squares(
    x: Floats, root: Floats, target: Floats, variance_factor: float
) -> Network | None:
    """By Levenberg and Marquardt's steps. `root` holds the roots of the rows' weights."""
    left, sizes, _ = np.linalg.svd((x * root).T, full_matrices=False)
    lines = left[:, sizes > 1e-8 * sizes[0]]

    def evaluate(parameters: Floats) -> tuple[Floats, Floats]:
        """A unit's parameters are its outer weight, and then its inner ones."""
        hidden = np.tanh(parameters[:, 1:] @ x)
        residuals = target - root * (parameters[:, 0] @ hidden)
        return hidden, residuals - lines @ (residuals @ lines)

    parameters = _start(x, target)
    hidden, residuals = evaluate(parameters)
    gains: dict[int, float] = {}  # at each look, as a multiple of what chance gives
    first, damping = residuals @ residuals, len(target) / 10
    by_unit, weighted = np.empty((_UNITS, 1 + len(x), len(root))), x * root
    jacobian = by_unit.reshape(parameters.size, -1)
    for step in range(_STEPS + 1):
        squares = residuals @ residuals
        noise = variance_factor * squares / len(target)
        penalty = np.full(parameters.size, noise / _PRIOR_VARIANCE)
        slopes = (1 - hidden * hidden) * parameters[:, :1]
        np.multiply(hidden, root, out=by_unit[:, 0])
        np.multiply(slopes[:, None], weighted, out=by_unit[:, 1:])
        along_lines = jacobian @ lines
        gram = jacobian @ jacobian.T - along_lines @ along_lines.T
        if step % _LOOK == 0:
            bread = bread_of(gram, penalty)
            # The noise is measured before the fit, whose own residuals understate it.
            by_chance = np.vdot(bread, gram) * variance_factor * first / len(target)
            gains[step] = (first - squares) / by_chance
            # Progress slows down, so the recent pace bounds what the remaining steps can add.
            pace = max(gains[step] - gains.get(step - _FIRST_STEPS, -np.inf), 0) / _FIRST_STEPS
            if gains[step] + pace * (_STEPS - step) <= _CHARGE or (
                step == _FIRST_STEPS and gains[step] <= 1
            ):
                return None
        pull = jacobian @ residuals - penalty * parameters.ravel()
        loss = squares + penalty @ np.square(parameters.ravel())
        for _ in range(8 * (step < _STEPS)):
            moved = parameters + (bread_of(gram, penalty + damping) @ pull).reshape(_UNITS, -1)
            trial = evaluate(moved)
            # Rounding must not decide whether a step is taken.
            if trial[1] @ trial[1] + penalty @ np.square(moved.ravel()) < loss * (1 + 1e-9):
                parameters, (hidden, residuals), damping = moved, trial, damping / 4
                break
            damping *= 4
    jacobian -= along_lines @ lines.T
    leverages = np.einsum("ij,ij->j", bread @ jacobian, jacobian)
    return Network(parameters[:, 1:], parameters[:, 0], leverages)


def _start(x: Floats, target: Floats) -> Floats:
    """Each unit begins between a row with a high residual and one with a low one."""
    order, parameters = np.argsort(target), np.zeros((_UNITS, 1 + len(x)))
    low, high = x[:, order[:_UNITS]].T, x[:, order[: -_UNITS - 1 : -1]].T
    parameters[:, 1:] = (high - low) / np.linalg.norm(high - low, axis=1)[:, None].clip(min=1e-9)
    parameters[:, 1] = -(parameters[:, 1:] * (high + low) / 2).sum(axis=1)
    return parameters
