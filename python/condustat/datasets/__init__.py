"""Seeded simulators whose true θ is known exactly."""

from condustat.datasets._simulation import Coefficients, Simulation
from condustat.datasets._simulators import dependence, location, marker, paper_example, spread

__all__ = [
    "Coefficients",
    "Simulation",
    "dependence",
    "location",
    "marker",
    "paper_example",
    "spread",
]
