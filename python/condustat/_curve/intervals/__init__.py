"""Confidence intervals and bands for an `Estimate`."""

from condustat._curve.intervals.quadratic import Intervals

__all__ = ["Intervals"]
