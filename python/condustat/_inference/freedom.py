"""The degrees of freedom of a variance that rests on few units."""

import numpy as np

from condustat._types import Floats

# Wilson's interval amounts to adding z² ≈ 4 trials, and each rare event gives
# a variance 2 degrees of freedom.
PRIOR_FREEDOM = 8.0
# Rows and times can borrow the pooled variance, so their t distribution keeps a finite variance.
LEAST_FREEDOM_OF_ROWS = 3.0


def moderate(
    variance: Floats,
    pooled: Floats | float,
    units: Floats,
    kurtosis: float,
    least: Floats | float = 1.0,
    spent: float = 1.0,
    pooled_freedom: Floats | float = np.inf,
) -> tuple[Floats, Floats]:
    """A variance for limits, and its degrees of freedom, if it rests on so many effective units.

    A few units that miss the rare large scores give too small a variance, just when the estimate
    is off. It is therefore raised towards the pooled one, but never lowered.
    The degrees of freedom are Satterthwaite's, less those `spent` on the fit, and `least` or more.
    What is borrowed adds to them, by Welch's (1947) formula.
    """
    own = _own_freedom(units, kurtosis)
    borrowed = np.maximum(pooled - variance, 0) * PRIOR_FREEDOM / (own + PRIOR_FREEDOM)
    freedom = np.maximum(np.minimum(units - spent, own + PRIOR_FREEDOM), least)
    share = borrowed / np.maximum(variance + borrowed, 1e-300)
    welch = 1 / (np.square(1 - share) / freedom + np.square(share) / pooled_freedom + 1e-300)
    return variance + borrowed, np.clip(welch, freedom, np.maximum(pooled_freedom, freedom))


def satterthwaite(units: Floats, kurtosis: Floats) -> Floats:
    """The degrees of freedom of `moderate`, for a variance with nothing to be pooled with."""
    return _own_freedom(units, kurtosis) + PRIOR_FREEDOM


def _own_freedom(units: Floats, kurtosis: Floats | float) -> Floats:
    """One for each unit if the scores are normal, and fewer if their tails are heavier."""
    return np.asarray(2 * units / np.maximum(kurtosis - 1, 2))
