"""Slopes and tests with many small levels of a category. Run through `study.py`."""

import numpy as np
from scipy.special import expit, ndtri
from study import percent, print_table, replicate

import condustat as cs

LEVELS, SLOPE = 100, 0.3
PAIRS = "correlation", "kendall_tau"


def panel(functional, size, rng, slope=SLOPE, spread=0.3, noise=None):
    """The levels move x, the mean of y and Λ(θ). `noise` draws standardised variates."""
    firm = np.arange(LEVELS).repeat(size)
    own = rng.normal(size=LEVELS)[firm]
    x = 0.5 * own + rng.normal(size=len(firm))
    index, mean = spread * own + slope * x, 2 * own + 0.5 * x
    a, b = (noise or rng.standard_normal)((2, len(firm)))
    if functional in PAIRS:
        rho = np.tanh(0.3 + index)
        rho = rho if functional == "correlation" else np.sin(np.pi / 2 * rho)
        y = {"a": mean + a, "b": mean + rho * a + np.sqrt(1 - rho**2) * b}
    elif functional == "gini_index":
        y = {"a": np.exp(mean + a * np.sqrt(2) * ndtri((1 + expit(index - 1)) / 2))}
    else:
        y = {"a": mean + a * np.exp(index / (2 if functional == "variance" else 1))}
    return " + ".join(y), {"x": x, "firm": firm} | y


def slope_row(functional, size, replications):
    def trial(rng):
        outcomes, data = panel(functional, size, rng)
        fit = cs.regress(functional, f"{outcomes} ~ x | firm", data, n_jobs=1)
        (low, high), slope = fit.conf_int()[0], fit.coef_[0]
        return {"covered": low <= SLOPE <= high, "slope": slope, "stderr": fit.stderr_[0]}

    found = replicate(trial, ("levels", functional, size), replications)
    return {
        "Functional": f"`{functional}`",
        "Rows a level": size,
        "Coverage": percent(found["covered"].mean()),
        "Bias": f"{found['slope'].mean() / SLOPE - 1:+.1%}",
        "Standard error": f"{found['stderr'].mean():.3f}",
        "Deviation": f"{found['slope'].std():.3f}",
    }


def rejections_row(functional, size, replications):
    def rate(spread):
        def trial(rng):
            def skewed(shape):  # Skewness 1.4
                return (rng.gamma(2, size=shape) - 2) / np.sqrt(2)

            outcomes, data = panel(functional, size, rng, 0, spread, skewed)
            fit = cs.regress(functional, f"{outcomes} ~ x + C(firm)", data, n_jobs=1)
            return {"rejects": fit.wald_test("firm").pvalue < 0.05}

        count = replications / (3 if spread else 1)
        return percent(replicate(trial, ("test", functional, size), count)["rejects"].mean())

    row = {"Functional": f"`{functional}`", "Rows a level": size}
    return row | {"One θ": rate(0), "Levels differ": rate(0.2)}


def main(scale):
    names = "variance", *PAIRS, "gini_index", "std"
    rows = (slope_row(name, size, 300 * scale) for name in names for size in (4, 12, 50))
    print_table(f"A slope of {SLOPE} within {LEVELS} levels", rows)
    rows = (rejections_row(name, size, 300 * scale) for name in names for size in (4, 20))
    print_table("Rejections by the test of the levels, on skewed y", rows)
