"""Bases ψ for `UStatRegression`. Join them with ``+``."""

from ._base import Basis
from ._families import Exponential, Fourier, Indicator, Legendre, Polynomial, Spline

__all__ = ["Basis", "Exponential", "Fourier", "Indicator", "Legendre", "Polynomial", "Spline"]
