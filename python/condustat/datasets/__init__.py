"""Seeded simulators whose true θ is known exactly."""

from ._simulation import Coefficients, Simulation
from ._simulators import dependence, location, marker, paper_example, spread

__all__ = [
    "Coefficients",
    "Simulation",
    "dependence",
    "location",
    "marker",
    "paper_example",
    "spread",
]
