"""Plots of estimates and fits. Each takes and returns matplotlib axes."""

from condustat._plots._estimate import plot_estimate, plot_rolling
from condustat._plots._fit import plot_fit, plot_path

__all__ = ["plot_estimate", "plot_fit", "plot_path", "plot_rolling"]
