"""Bases ψ for `UStatRegression`. Join them with ``+``."""

from condustat.basis._base import Basis
from condustat.basis._families import Exponential, Fourier, Indicator, Legendre, Polynomial, Spline

__all__ = ["Basis", "Exponential", "Fourier", "Indicator", "Legendre", "Polynomial", "Spline"]
