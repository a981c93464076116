"""Time every route and functional against its peer and its target, and check the values.

Run `python benches/speed/surface.py [PATTERN ...]` on two idle cores, under Linux. It prints one
Markdown table, and fails if any value is wrong. docs/speed.md explains the rows.
"""

import argparse
import os
import re
import sys
from importlib import import_module
from pathlib import Path

import comparisons
import estimates
import fits
import levels
import matrices
import numpy as np
import plain
import quantiles
import series
from measure import isolated
from table import HEADER, Row, WrongValueError, line, markdown

_FAMILIES = estimates, fits, comparisons, series, matrices, quantiles, levels, plain
CASES = {name: run for each in _FAMILIES for name, run in each.CASES}

# The cases of docs/speed.md: the main targets, and those nearest to their peers.
DOCUMENTED = (
    "kendall_tau 1e6",
    "spearman_rho 1e6",
    "hoeffding_d 1e6",
    "variance 1e6",
    "rank_probability 1e6",
    "gini_mean_difference 1e6",
    "kendall_tau 1e3",
    "l_kurtosis 2e5",
    "distance_correlation 2e5",
    "concordance_index 2e5",
    "numpy_g 3e4",
    "compiled_g 3e4",
    "order_3_g 2500",
    "compiled_g 1e5 points=1",
    "compiled_g 1e5 covariates=2",
    "rank_probability 1e3 points=20",
    "rank_probability 700 points=45 bandwidth=0.15",
    "mean 23000 frames=pandas",
    "kendall_tau 1e6 points=1",
    "stderr kendall_tau 1e6",
    "stderr rank_probability 1e6",
    "stderr rank_probability 1e5 groups=1000",
    "stderr rank_probability 1e5 degree=1",
    "stderr variance 1e5 tuples=True",
    "stderr compiled_g 3e4",
    "repeated variance 1e6",
    "10× rows kendall_tau 1e7",
    "10× categories variance 5e5",
    "10× categories defaults variance 5e5",
    "threads kendall_tau 1e6",
    "threads numpy_g 3e4",
    "dask numpy_g 8e4",
    "fit 1e6 covariates=10",
    "fit variance 1e6 covariates=10",
    "fit kendall_tau 2e4 covariates=100",
    "default fit kendall_tau 15000 covariates=25",
    "default fit 2e4 covariates=25",
    "compare gini_index 1e6 terms=10",
    "compare gini_index 1e6 terms=10 units=True",
    "compare prioritized 2e4 outcomes=3",
    "default fit 1e3",
    "default fit 1e6",
    "predict cubic",
    "rolling kendall_tau 1e6 window=251",
    "rolling variance 1e6 window=251",
    "rolling variance 1e6 halflife=60",
    "pairwise correlation 1e5 points=20 columns=10",
    "pairwise correlation columns=200 window=1001",
    "pairwise kendall_tau columns=200 window=1001",
    *(name for name, _ in (*quantiles.CASES, *levels.CASES, *plain.DOCUMENTED)),
)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", help="run the cases that match any of these")
    parser.add_argument("--documented", action="store_true", help="only those of docs/speed.md")
    parser.add_argument("--list", action="store_true", help="print their names, and run none")
    options = parser.parse_args()
    names = DOCUMENTED if options.documented else CASES
    names = [name for name in names if re.search("|".join(options.patterns), name)]
    if not names:
        parser.error("no case matches; --list shows their names")
    if options.list:
        print(*names, sep="\n")
        return
    if any("distance_correlation" in name for name in names):
        import_module("dcor")  # Once, and not in each case's process.
    processor = re.search(r"model name\s*: (.*)|$", Path("/proc/cpuinfo").read_text())[1]
    print(f"{processor}, {len(os.sched_getaffinity(0))} cores, NumPy {np.__version__}\n")
    print(line(*HEADER), "|---" * len(HEADER) + "|", sep="\n", flush=True)
    is_wrong = False
    for name in names:
        try:
            rows = isolated(CASES[name])
        except WrongValueError as error:
            rows, is_wrong = [Row(f"**wrong**: {error}")], True
        print(*(markdown(name, row) for row in rows), sep="\n", flush=True)
    sys.exit(is_wrong)


if __name__ == "__main__":
    main()
