"""The simulation study behind docs/accuracy.md, and the helpers that its parts share.

    python benches/accuracy/study.py  # everything
    python benches/accuracy/study.py curve --scale 0.1  # one part, a tenth of the samples

Each part is a module `study_<name>.py` with a `main(scale)` that prints Markdown tables.
"""

import argparse
import importlib
import time
import zlib
from typing import NamedTuple

import numpy as np
from scipy import stats

import condustat as cs

RATE_REPLICATIONS = 500
ERROR_REPLICATIONS = 100

SIMULATORS = {
    "kendall_tau": cs.datasets.dependence,
    "rank_probability": cs.datasets.location,
    "gini_mean_difference": cs.datasets.spread,
    "variance": cs.datasets.spread,
    "auc": cs.datasets.marker,
}
LAWS = {"uniform": stats.uniform(), "normal": stats.norm(), "lognormal": stats.lognorm(1)}


class Case(NamedTuple):
    """A functional, and the options of its simulator."""

    functional: str
    n: int
    covariate: str
    shape: str
    n_covariates: int = 1
    cluster_size: int = 1

    def describe(self):
        z = self.covariate + " × 2" * (self.n_covariates == 2)
        z += f", clusters of {self.cluster_size}" * (self.cluster_size > 1)
        name, n = f"`{self.functional}`", f"{self.n:,}"
        return {"Functional": name, "n": n, "z": z, "Truth": self.shape}


def draw(case, rng, simulator=None):
    options = case._asdict()
    default = SIMULATORS.get(options.pop("functional"))
    return (simulator or default)(**options, rng=rng)


def replicate(trial, label, replications):
    """Call `trial(rng)` repeatedly, and stack each entry of the dicts that it returns.

    The seeds depend on `label` alone, so a row doesn't change when others are added.
    """
    key = zlib.crc32(str(label).encode())
    runs = [trial(np.random.default_rng([key, i])) for i in range(max(2, round(replications)))]
    return {name: np.array([run[name] for run in runs]) for name in runs[0]}


def quantile_points(covariate, steps, n_covariates=1):
    """Return a grid at even quantiles: edge to edge for a uniform law, else 2.5% to 97.5%."""
    tail = 0 if covariate == "uniform" else 0.025
    axis = LAWS[covariate].ppf(np.linspace(tail, 1 - tail, steps))
    if n_covariates == 1:
        return axis
    grid = np.meshgrid(*[axis] * n_covariates, indexing="ij")
    return np.stack(grid, axis=-1).reshape(-1, n_covariates)


def covers(limits, truth):
    """Return whether each row of (N, 2) limits holds its truth. NaN limits don't."""
    return (limits[:, 0] <= truth) & (truth <= limits[:, 1])


def judge(limits, truth):
    """Return whether each interval holds its truth, and its width."""
    return {"covered": covers(limits, truth), "width": limits[:, 1] - limits[:, 0]}


def coverage_and_width(runs):
    """Summarize the replications of `judge` as cells of a table."""
    rates = runs["covered"].mean(axis=0)
    return {
        "Coverage": percent(rates.mean()),
        "Worst": percent(rates.min()),
        "Width": f"{np.nanmedian(runs['width']):#.3g}",
    }


def root_mean_square(errors, axis=None):
    return np.sqrt(np.mean(np.square(errors), axis=axis))


def percent(rate):
    return f"{100 * rate:.1f}%"


def print_table(title, rows):
    """Print dicts as a Markdown table, each as soon as it is ready."""
    start = time.process_time()
    print(f"\n### {title}\n")
    for number, row in enumerate(rows):
        if number == 0:
            print("| " + " | ".join(row) + " |\n" + "|---" * len(row) + "|")
        print("| " + " | ".join(map(str, row.values())) + " |", flush=True)
    print(f"\n({time.process_time() - start:.0f} CPU seconds)")


def main():
    parts = ["curve", "regression", "controls", "dependence", "mgcv", "functionals", "effects"]
    parts += ["combinations", "compare", "quantiles", "choice", "categories"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", nargs="?", choices=parts, help="default: all")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the replications")
    arguments = parser.parse_args()
    for part in [arguments.part] if arguments.part else parts:
        importlib.import_module(f"study_{part}").main(arguments.scale)


if __name__ == "__main__":
    main()
