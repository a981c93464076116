"""The default fit of a mean against R's mgcv, on the same samples. It needs Rscript and mgcv."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
from study import print_table, quantile_points, root_mean_square

import condustat as cs

REPLICATIONS = 50
SCRIPT = """
suppressMessages(library(mgcv))
rows <- read.table("rows.txt", col.names = c("sample", "z", "y"))
at <- data.frame(z = scan("at.txt", quiet = TRUE))
fit <- function(d) predict(gam(y ~ s(z), data = d, method = "REML"), at)
write(sapply(split(rows, rows$sample), fit), "fitted.txt", 1)
"""
CASES = [
    (n, covariate, shape)
    for shape in ("linear", "quadratic", "bumpy", "oscillating")
    for n, covariate in ((300, "uniform"), (1000, "normal"), (3000, "lognormal"))
]


def compare(n, covariate, shape, replications):
    at = quantile_points(covariate, 21)
    samples = [
        cs.datasets.spread(n, shape=shape, covariate=covariate, rng=[n, seed])
        for seed in range(max(round(replications), 2))
    ]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rows = [np.c_[np.full(n, number), d.z, d.y] for number, d in enumerate(samples)]
        np.savetxt(folder / "rows.txt", np.vstack(rows))
        np.savetxt(folder / "at.txt", at)
        subprocess.run(["Rscript", "-"], input=SCRIPT, text=True, cwd=folder, check=True)
        theirs = np.loadtxt(folder / "fitted.txt").reshape(-1, len(at))
    ours = np.array([cs.UStatRegression("mean").fit(d.z, d.y).predict(at) for d in samples])
    truth = samples[0].theta("mean", at)
    ratio = root_mean_square(ours - truth) / root_mean_square(theirs - truth)
    return {"n": f"{n:,}", "z": covariate, "Truth": shape, "Ratio": f"{ratio:.2f}"}


def main(scale):
    print_table("Against mgcv", (compare(*case, scale * REPLICATIONS) for case in CASES))
