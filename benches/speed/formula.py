"""What a formula adds to a fit on a million rows, and what its effects and a plot then cost.

python benches/speed/formula.py
"""

from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from measure import best_time, duration, main

import condustat as cs

ROWS = 10**6
MOST_ADDED = 0.2


def simulate(n, n_levels):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({name: rng.random(n) for name in "abcd"})
    data["g"] = pd.Categorical.from_codes(rng.integers(n_levels, size=n), range(n_levels))
    data["y"] = np.exp(data.a + (0.5 + 0.3 * np.sin(5 * data.b)) * rng.standard_normal(n))
    data["v"] = data.c * data.y + rng.standard_normal(n)
    return data


def job(functional, outcomes, terms, columns, basis, n_levels=4, *, scale):
    """`basis` on `columns` is the same model as `terms`."""
    data = simulate(round(ROWS * scale), n_levels)
    z = {name: data[name].array if name == "g" else data[name].to_numpy() for name in columns}
    y = data[[*outcomes]].to_numpy()
    formula = f"{' + '.join(outcomes)} ~ {terms}"
    plain = cs.UStatRegression(functional, basis=basis, lam=0)
    fit = cs.regress(functional, formula, data)

    def plot():
        figure = fit.plot("b", by="g" if "g" in z and n_levels < 10 else None).figure
        figure.canvas.draw()
        plt.close(figure)

    calls = [
        partial(plain.fit, z, y),
        partial(cs.regress, functional, formula, data),
        partial(fit.effects, data),
        plot,
    ]
    plt.switch_backend("agg")
    # Taking turns spreads any other load on the machine over all four.
    times = np.min([[best_time(call, 0.3) for call in calls] for _ in range(3)], axis=0)
    added = times[1] / times[0] - 1
    is_met = added <= MOST_ADDED and max(times[2:]) < times[1]
    shown = [*map(duration, times)]
    return [[f"`{formula}`", *shown[:2], f"{added:+.0%}", *shown[2:], "yes" if is_met else "NO"]]


LINES, PARABOLAS = cs.basis.Polynomial(1), cs.basis.Polynomial(2, interactions=False)
SQUARES = "a + I(a**2) + b + I(b**2) + g"
JOBS = {
    "mean": partial(job, "mean", "y", "a + b + c + d + g", "abcdg", LINES),
    "Gini index": partial(job, "gini_index", "y", "a + b + c + d + g", "abcdg", LINES),
    "Gini index, spline": partial(job, "gini_index", "y", "s(b)", "b", None),
    "Kendall, transforms": partial(job, "kendall_tau", "yv", SQUARES, "abg", PARABOLAS),
    "probabilistic index": partial(job, "probabilistic_index", "y", "a + b + g", "abg", LINES),
    "mean, 500 categories": partial(job, "mean", "y", "a + b + g", "abg", LINES, 500),
}

if __name__ == "__main__":
    header = ["Job", "Formula", "Arrays", "`regress`", "Added", "`effects`", "`plot`", "Met"]
    main(__doc__.splitlines()[0], header, JOBS)
