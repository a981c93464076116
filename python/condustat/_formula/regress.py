"""`regress`: a regression from a formula and a data frame."""

from typing import Any

from condustat._estimator.estimator import UStatRegression
from condustat._formula.read import read_formula
from condustat._functionals.statistic import Statistic


def regress(
    functional: str | Statistic,
    formula: str,
    data: Any,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    strata: Any = None,
    time: Any = "auto",
    lam: str | float = 0,
    nan_policy: str = "omit",
    **options: Any,
) -> UStatRegression:
    """Fit a model of a conditional functional from a formula.

    For a comparison such as ``"probabilistic_index"`` it is the probabilistic index model,
    Λ(θ(z1, z2)) = (ψ(z2) − ψ(z1))·β, where a positive coefficient means a larger y.

    Parameters
    ----------
    functional : str or Functional
        As in `UStatRegression`.
    formula : str
        The columns of y in order, ``~``, and terms in formulaic's grammar. ``s(x)``,
        ``s(x, by=category)``, ``s(x, period=...)`` and ``s(x1, x2)`` are penalised splines. After
        the terms, ``| firm`` gives each of any number of levels an intercept, which no table shows;
        a comparison then pairs rows only within a level. The terms are Python code, which may use
        your own functions: never take a formula from a stranger.
    data : data frame or dict of columns
    sample_weight, groups, strata, time : str or array-like, optional
        As in `UStatRegression.fit`, or the name of a column.
    lam : float, "bic" or "cp", default 0
        The Lasso's penalty on the terms that aren't splines.
    nan_policy : {"omit", "raise"}, default "omit"
        Rows with a missing value in a column that is used are dropped, and the summary counts them.
    **options
        Other parameters of `UStatRegression`, such as ``link``.

    Returns
    -------
    UStatRegression
        Fitted. Its methods take a frame with the formula's covariates.

    Examples
    --------
    >>> import condustat as cs
    >>> sample = cs.datasets.dependence(2000, rng=0)
    >>> data = {"a": sample.y[:, 0], "b": sample.y[:, 1], "z": sample.z}
    >>> list(cs.regress("kendall_tau", "a + b ~ s(z)", data).to_frame()["term"])
    ['intercept', 's(z)']
    """
    if "basis" in options:
        raise TypeError("regress takes no basis, since the formula gives the terms.")
    y, terms, intercept, arguments = read_formula(
        formula, data, sample_weight=sample_weight, groups=groups, strata=strata, time=time
    )
    if not terms.terms and terms.absorbed is None:
        raise ValueError(
            f"formula must have covariates, as in 'y ~ x'; got {formula!r}. Without covariates, "
            "use estimate(functional, None, y)."
        )
    options.setdefault("fit_intercept", intercept)
    model = UStatRegression(functional, basis=terms, lam=lam, nan_policy=nan_policy, **options)
    return model.fit(data, y, **arguments)
