"""How often `scan` and `score` choose rightly. Run through `study.py`."""

import warnings

import numpy as np
from study import percent, print_table, replicate

import condustat as cs

ROWS, CANDIDATES = 2000, 30


def scan_row(shift, replications):
    """Cases score 1.5 above controls, an AUC of 0.86, but only `shift` in a fifth of the rows."""

    def trial(rng):
        kinds = rng.normal, rng.exponential, lambda size: rng.choice(list("abcd"), size)
        data = {f"x{j}": kinds[j % 3](size=ROWS) for j in range(CANDIDATES)}
        data["label"] = rng.random(ROWS) < 0.4
        data["score"] = rng.normal(data["label"] * np.where(data["x0"] > 0.84, shift, 1.5))
        best = cs.scan("auc", "score + label ~ .", data, n_jobs=1).iloc[0]
        return {"Finds any": best["adjusted_pvalue"] < 0.05, "Slice first": best["term"] == "x0"}

    found = replicate(trial, ("scan", shift), replications)
    return {"Shift in the slice": shift} | {name: percent(r.mean()) for name, r in found.items()}


def outcomes(functional, x, rng):
    a, b = rng.normal(size=(2, len(x)))
    if functional == "std":
        return {"a": x + a * np.exp(0.3 * x)}
    if functional == "auc":
        return {"a": x + a + (b > 0) * (1 + 0.5 * x), "b": b > 0}
    rho = np.tanh(0.4 + 0.4 * x)
    return {"a": x + a, "b": x + rho * a + np.sqrt(1 - rho**2) * b}


def score_row(functional, replications):
    """θ depends on the first of three covariates. Half of the rows fit, and half score."""
    models = {
        "True": ("x", 0),
        "A constant": ("x", 1e9),
        "An idle covariate": ("v", 0),
        "Overfitted, 24 terms": ("poly(x, 8) + poly(v, 8) + poly(w, 8)", 0),
    }

    def trial(rng):
        train, test = (
            {"x": x, "v": v, "w": w} | outcomes(functional, x, rng)
            for x, v, w in rng.uniform(-1.7, 1.7, (2, 3, ROWS // 2))
        )
        y = "a + b" if "b" in train else "a"
        scores = {
            name: cs.regress(functional, f"{y} ~ {terms}", train, lam=lam, n_jobs=1).score(test)
            for name, (terms, lam) in models.items()
        }
        true = scores.pop("True")
        return {name: true > each for name, each in scores.items()}

    found = replicate(trial, ("score", functional), replications)
    return {"Functional": f"`{functional}`"} | {n: percent(r.mean()) for n, r in found.items()}


def main(scale):
    warnings.filterwarnings("ignore", ".*extrapolations", cs.CondustatWarning)
    rows = (score_row(name, 100 * scale) for name in ("std", "kendall_tau", "auc"))
    print_table("How often `score` prefers the true model to another", rows)
    rows = (scan_row(shift, 300 * scale) for shift in (1.5, 0.5))
    print_table(f"Scans of {CANDIDATES} candidates on {ROWS:,} rows", rows)
