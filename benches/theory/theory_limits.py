"""The rows of theory.py on the limit theorems, all on the paper's example."""

import numpy as np
from scipy import stats
from study import covers, percent, replicate, root_mean_square
from theory_example import (
    CUBIC,
    LINEAR,
    SLOPES,
    limit_coefficient_covariance,
    limit_covariance,
    limit_lasso,
    pairs,
    plain_model,
    theta,
)

import condustat as cs

SIZES = np.array([2000, 20_000, 200_000])
SIZES_TEXT = "n = " + "; ".join(f"{n:,}" for n in SIZES)
# Their windows are disjoint, and inside [-1, 1], for any bandwidth up to 0.12.
POINTS = np.linspace(-0.84, 0.84, 8)
QUANTILE = stats.norm.ppf(0.975)


def simulate(measure, n, label, replications):
    """Stack the dicts that `measure(z, y)` returns on fresh samples."""

    def trial(rng):
        data = cs.datasets.paper_example(int(n), rng=rng)
        return measure(data.z, data.y)

    return replicate(trial, (label, int(n)), replications)


def coefficients(model, n, label, replications):
    return simulate(lambda z, y: {"": model.fit(z, y).coef_}, n, label, replications)[""]


def listed(values, form):
    return "; ".join(format(value, form) for value in values)


def exponent(sizes, errors):
    return np.polyfit(np.log(sizes), np.log(errors), 1)[0]


def with_rate(errors):
    return f"{listed(errors, '.2g')}: exponent {exponent(SIZES, errors):.2f}"


def consistency(scale):
    fixed, lam = np.linspace(-0.7, 0.7, 4), 0.1
    z1, z2 = pairs(fixed)
    # The design is symmetric, so the limit under a fixed penalty shrinks both slopes alike.
    shrunk = SLOPES - np.sign(SLOPES) * lam / np.mean((z2 - z1) ** 2)
    runs = []
    for n in SIZES:
        h = 1.3 * n**-0.2
        growing = np.linspace(-0.7, 0.7, round(n ** (1 / 3) / 2))
        models = {
            "vanishing": (plain_model(fixed, h, LINEAR, lam=n**-0.5), SLOPES),
            "fixed": (plain_model(fixed, h, LINEAR, lam=lam), shrunk),
            "joint": (plain_model(growing, h, LINEAR, lam=n**-0.5), SLOPES),
        }

        def measure(z, y, models=models):
            errors = {name: model.fit(z, y).coef_ - beta for name, (model, beta) in models.items()}
            return errors | {"theta": models["fixed"][0].first_step_ - theta(z1, z2)}

        runs.append(simulate(measure, n, "consistency", 100 * scale))
    errors = {name: [root_mean_square(run[name]) for run in runs] for name in runs[0]}
    yield (
        "Proposition 13",
        f"{SIZES_TEXT}; h = 1.3·n^(−1/5)",
        "The RMSE of θ̂ falls, with exponent -0.40",
        with_rate(errors["theta"]),
    )
    yield (
        "Theorem 8, λ → 0",
        "The same, with n' = 4 and λ = n^(−1/2)",
        "The RMSE of β̂ falls, with exponent -0.40",
        with_rate(errors["vanishing"]),
    )
    yield (
        "Theorem 8, λ fixed",
        f"The same, with λ = {lam}",
        f"The slopes tend to ±{shrunk[1]:.3f}, not ±{SLOPES[1]:.3f}",
        f"RMSE about that limit {with_rate(errors['fixed'])}",
    )
    yield (
        "Theorem 11",
        "The same, with n' = n^(1/3)/2 and λ = n^(−1/2)",
        "The RMSE of β̂ falls, with an exponent from -0.50 (noise) to -0.40 (bias)",
        with_rate(errors["joint"]),
    )


def against_normal(errors, deviation):
    standard = errors / deviation
    return (
        f"{errors.std():.3f}; 95% intervals cover {percent(np.mean(abs(standard) < QUANTILE))}; "
        f"Kolmogorov-Smirnov p = {stats.kstest(standard, 'norm').pvalue:.2f}"
    )


def normality(scale, n=20_000, h=0.04):
    z1, z2 = pairs(POINTS)
    model, root = plain_model(POINTS, h, LINEAR, lam=0), np.sqrt(n * h)

    def measure(z, y):
        return {"beta": model.fit(z, y).coef_ - SLOPES, "theta": model.first_step_ - theta(z1, z2)}

    runs = simulate(measure, n, "normality", 2000 * scale)
    limit = limit_covariance(z1, z2, np.eye(len(z1)))
    deviations = np.sqrt(np.diag(limit))
    one = np.flatnonzero((z1 == POINTS[2]) & (z2 == POINTS[5]))[0]
    setting = f"n = {n:,}, h = {h}, 8 points with disjoint windows"
    yield (
        "Proposition 14",
        f"{setting}; at ({z1[one]:.2f}, {z2[one]:.2f})",
        f"√(nh)·(θ̂ − θ) is normal with deviation {deviations[one]:.3f}",
        against_normal(root * runs["theta"][:, one], deviations[one]),
    )
    measured = np.cov(root * runs["theta"].T)
    ratios = np.sqrt(np.diag(measured)) / deviations
    gap = np.abs(np.corrcoef(runs["theta"].T) - limit / np.outer(deviations, deviations)).max()
    yield (
        "Proposition 14, jointly",
        f"The same, at all {len(z1)} pairs",
        "The covariance is H",
        f"Deviations {ratios.min():.2f} to {ratios.max():.2f} times H's; correlations within "
        f"{gap:.2f}",
    )
    deviation = np.sqrt(limit_coefficient_covariance(POINTS)[1, 1])
    yield (
        "Theorem 9, ℓ = 0",
        "The same; the slope of z2",
        f"√(nh)·(β̂ − β) is normal with deviation {deviation:.3f}",
        against_normal(root * runs["beta"][:, 1], deviation),
    )
    yield overlapping(scale)


def overlapping(scale, n=2000, h=0.15):
    points = np.linspace(-0.84, 0.84, 30)
    model = plain_model(points, h, LINEAR, lam=0)

    def measure(z, y):
        error = model.fit(z, y).coef_[1] - SLOPES[1]
        return {"error": error, "covered": covers(model.conf_int(), SLOPES)[1]}

    runs = simulate(measure, n, "overlapping", 1000 * scale)
    half_width = QUANTILE * np.sqrt(limit_coefficient_covariance(points)[1, 1] / (n * h))
    return (
        "Theorem 9, overlapping windows",
        f"n = {n:,}, h = {h}, 30 points",
        "95% intervals, if the windows were disjoint",
        f"Its variance covers {percent(np.mean(abs(runs['error']) < half_width))}; `conf_int()` "
        f"covers {percent(runs['covered'].mean())}",
    )


def support(scale, ell=0.15):
    plain, adaptive = [], []
    for n in SIZES:
        h = 1.5 * n ** (-1 / 3)
        models = {
            "plain": plain_model(POINTS, h, CUBIC, lam=ell * (n * h) ** -0.5),
            "adaptive": plain_model(POINTS, h, CUBIC, lam=ell * (n * h) ** -0.6, adaptive=True),
        }

        def measure(z, y, models=models):
            return {name: model.fit(z, y).coef_ for name, model in models.items()}

        runs = simulate(measure, n, "support", 500 * scale)
        for name, rates in (("plain", plain), ("adaptive", adaptive)):
            exact = ((runs[name] != 0) == (np.arange(9) < 2)).all(axis=1)
            rates.append(exact.mean())
    limit = limit_lasso(POINTS, CUBIC, ell)
    yield (
        "Theorem 9, plain Lasso",
        f"{SIZES_TEXT}; h = 1.5·n^(−1/3), 8 points, 9 cubic terms, λ = {ell}·(nh)^(−1/2)",
        f"The chance of the true support stalls, at {np.mean(~limit[:, 2:].any(axis=1)):.0%}",
        listed(plain, ".0%"),
    )
    yield (
        "Theorem 10, adaptive Lasso",
        f"The same, with δ = 1 and λ = {ell}·(nh)^(−0.6)",
        "The chance of the true support tends to 100%",
        listed(adaptive, ".0%"),
    )


def midpoints(count):
    return 1.8 * (np.arange(count) + 0.5) / count - 0.9


def joint_rate(scale):
    # Each step changes one of n, n' and h, and the windows stay disjoint.
    steps = [(5000, 10, 0.02), (5000, 20, 0.02), (20_000, 20, 0.02), (20_000, 20, 0.04)]
    steps += [(80_000, 20, 0.04)]
    deviations = [
        coefficients(plain_model(midpoints(count), h, LINEAR, 0), n, (count, h), 500 * scale).std(
            0
        )[1]
        for n, count, h in steps
    ]
    products = np.prod(steps, axis=1)
    # V1⁻¹·V2·V1⁻¹ is the limit of n' times Theorem 9's covariance.
    limit = np.sqrt(300 * limit_coefficient_covariance(midpoints(300))[1, 1])
    yield (
        "Theorem 12",
        "(n, n', h) = " + "; ".join(f"({n:,}, {count}, {h})" for n, count, h in steps),
        f"The deviation of a slope is {limit:.2f}·(n·n'·h)^(−1/2)",
        f"Constant {listed(deviations * np.sqrt(products), '.2f')}; exponent "
        f"{exponent(products, deviations):.2f}",
    )
