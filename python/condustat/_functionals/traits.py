"""What a functional declares about itself, so that no other layer needs to know its name."""

import math
from typing import Literal, NamedTuple, get_args

import numpy as np

from condustat._types import Floats

# The maps of one column of y that leave the functional as it is. "affine" is shift and scale.
Invariance = Literal["shift", "scale", "affine", "monotone"]
INVARIANCES: tuple[Invariance, ...] = get_args(Invariance)

Bounds = tuple[float, float]
UNBOUNDED = (-math.inf, math.inf)


class Range(NamedTuple):
    """The values that the true θ can take, and the link that keeps a model within them."""

    bounds: Bounds
    link: str


class Win(NamedTuple):
    """A comparison as the share of pairs with y1 < y2, or as the `odds` of that share.

    `tie` is what a tied pair counts for, or None if such pairs are left out.
    """

    tie: float | None
    odds: bool = False


def proportion_if_two_values(y: Floats) -> Range | None:
    low, high = float(y.min()), float(y.max())
    two_values = low < high and np.all((y == low) | (y == high))
    return Range((low, high), "identity") if two_values else None


def unbounded_if_negative(y: Floats) -> Range | None:
    """An index of inequality leaves [0, 1] when some incomes are debts."""
    return Range(UNBOUNDED, "identity") if y[:, 0].min() < 0 else None
