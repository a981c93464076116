"""`UStatRegression`: the scikit-learn face of Algorithm 1."""

import copy
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from condustat._additive.blas import ONE_BLAS_THREAD
from condustat._additive.term import Contrasts
from condustat._checks import probability
from condustat._functionals.statistic import Statistic
from condustat._inference.hypotheses import WaldTest
from condustat._inputs.data import Data, read_data
from condustat._inputs.frames import build_frame, frame_library
from condustat._links import Link
from condustat._plots import Drawable, plot_coefficients, plot_path
from condustat._plots._drawing import quantity
from condustat._regression.fitting import fit_model
from condustat._regression.score import score
from condustat._regression.second_step import Path
from condustat._regression.settings import Settings
from condustat._regression.wald import Tests
from condustat._report.coefficients import linear_rows, spline_rows
from condustat._report.effects import average_table, effects_table, named_weights, read_rows
from condustat._report.figures import Figures
from condustat._report.profiles import profiles_of
from condustat._report.render import Summary
from condustat._report.summary import describe, summarise
from condustat._sums.progress import elapsed_bar
from condustat._types import Floats, Seed
from condustat._windows.design import Design
from condustat._windows.periodic import wrap
from condustat._windows.points import as_given


class UStatRegression(BaseEstimator):  # type: ignore[misc]
    """A sparse model of a conditional functional: Λ(θ) = intercept + ψ(z)·β.

    This is Algorithm 1 of arXiv:1903.10914: a first step estimates θ by conditional U-statistics,
    and a second fits the basis ψ to them with the Lasso. With a `design` or a `bandwidth`, the
    first step is the paper's, in windows of z. Otherwise each row gives a pseudo-value, or for a
    comparison each pair of rows an observation, so there can be many covariates. `regress` fits
    it from a formula.

    Parameters
    ----------
    functional : str or Functional
        A built-in name such as ``"kendall_tau"``, a `Functional`, or the result of `combine`.
    basis : Basis, callable or scikit-learn transformer, optional
        Bases from `condustat.basis`, joined with ``+``. Or a function of one array for each
        argument of g (one on the diagonal), shaped like ``z``, that returns an (M, r) array or a
        dict of named columns. The default is a trend and a penalised spline for each covariate,
        with their products.
    link : str or Link, default "auto"
        ``"identity"``, ``"log"``, ``"logit"``, ``"probit"`` or ``"atanh"``. ``"auto"`` keeps
        predictions within the functional's range.
    design : array-like, data frame, Design, "diagonal" or "tuples", optional
        Where the first step is evaluated, as ``at`` in `estimate`. With your own points the fit
        minimises criterion (3). By default it uses the rows, or the pairs of rows.
    lam : float, "auto", "bic" or "cp", default "auto"
        λ in RSS / M + λ·Σ|β|; scikit-learn's ``alpha`` is half of it, and 0 is least squares.
        ``"bic"`` selects terms and ``"cp"`` predicts best. ``"auto"`` is ``"bic"`` for a given
        basis and ``"cp"`` for the default one.
    adaptive : bool, default True
        Divide each penalty by the size of the least-squares coefficient, to the power `delta`.
    delta : float, default 1.0
        The exponent δ of the adaptive Lasso.
    fit_intercept : bool, default True
        Add an unpenalised intercept.
    standardize : bool, default True
        Scale each penalty by the standard deviation of its term over the design.
    adjust : bool, "auto" or regressor, default "auto"
        First take out what z does to the mean and scale of y, as far as the functional ignores
        them. ``"auto"`` does so unless a bandwidth is given. A regressor is as in `estimate`.
    marginal : bool, default False
        Ask how the terms move θ of the whole population, not θ among rows that are alike. It fits
        θ plus each row's influence by least squares (Firpo, Fortin and Lemieux, 2009), with no
        link and no adjustment of y. It takes no comparison.
    period : float, time span or dict, optional
        The length of the cycle of a covariate that wraps round; with several, a dict by column.
    bandwidth : "auto", float, time span, sequence or dict, default "auto"
        In the units of ``z``. At a design, ``"auto"`` gives each window about as many rows.
    kernel, degree, nan_policy, method, n_tuples, rng, n_jobs, executor, progress
        As in `estimate`.

    Attributes
    ----------
    coef_ : ndarray of shape (r,)
        The coefficients, in the basis's own units and order.
    intercept_ : float
    terms_ : list of str
        The name of each term.
    stderr_ : ndarray of shape (r,)
        Standard errors of the unpenalised refit on the selected terms; NaN for a dropped term,
        and infinite for one that the design can't tell from the others.
    lam_ : float
        The λ of the fit.
    link_ : Link
    bandwidth_ : float or time span, or ndarray of shape (p,)
        In the units of ``z``. If automatic, its typical value: windows widen where z is sparse.
    design_ : Design
        The M design rows that were used. A fit on rows or pairs has some windows here, to plot.
    first_step_ : ndarray of shape (M,)
        The first-step estimates at those rows.
    n_on_edge_ : int
        How many of them lay on the edge of the link's domain, and were pulled inside.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (p,)
        Only if the columns of ``z`` had names.

    Examples
    --------
    >>> import condustat as cs
    >>> data = cs.datasets.paper_example(2000, rng=0)
    >>> model = cs.UStatRegression("rank_probability", basis=cs.basis.Polynomial(3), link="probit")
    >>> model = model.fit(data.z, data.y)
    >>> [term for term, coef in zip(model.terms_, model.coef_) if coef]
    ['z1', 'z2']
    """

    def __init__(
        self,
        functional: str | Statistic,
        *,
        basis: Any = None,
        link: str | Link = "auto",
        design: Any = None,
        lam: str | float = "auto",
        adaptive: bool = True,
        delta: float = 1.0,
        fit_intercept: bool = True,
        standardize: bool = True,
        adjust: Any = "auto",
        marginal: bool = False,
        period: Any = None,
        bandwidth: Any = "auto",
        kernel: str = "epanechnikov",
        degree: int = 0,
        nan_policy: str = "raise",
        method: str = "auto",
        n_tuples: int | None = None,
        rng: Seed = None,
        n_jobs: int | None = None,
        executor: Any = None,
        progress: bool | str = "auto",
    ) -> None:
        self.functional = functional
        self.basis = basis
        self.link = link
        self.design = design
        self.lam = lam
        self.adaptive = adaptive
        self.delta = delta
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.adjust = adjust
        self.marginal = marginal
        self.period = period
        self.bandwidth = bandwidth
        self.kernel = kernel
        self.degree = degree
        self.nan_policy = nan_policy
        self.method = method
        self.n_tuples = n_tuples
        self.rng = rng
        self.n_jobs = n_jobs
        self.executor = executor
        self.progress = progress

    def fit(
        self,
        z: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        strata: Any = None,
        time: Any = "auto",
    ) -> Self:
        """Fit the model. It keeps none of the observations.

        Parameters
        ----------
        z : array-like of shape (n,) or (n, p), or data frame
            The covariates. Boolean, string and categorical columns are matched exactly.
        y : array-like of shape (n,) or (n, d), or data frame
            The observations that g takes.
        sample_weight : array-like of shape (n,), optional
            Sampling weights. Their scale is irrelevant; they are not repeat counts.
        groups : array-like of shape (n,), optional
            Cluster labels. All inference, and the choice of `lam`, then allow for any dependence
            within a cluster.
        strata : array-like of shape (n,), optional
            Survey strata. Clusters are nested in them, so their labels may repeat.
        time : array-like of shape (n,), "auto" or None, default "auto"
            The order of the rows, for serial dependence; None for independent rows. Without
            `groups` or `strata`, ``"auto"`` takes a column of z that holds dates, or distinct and
            evenly spaced numbers.

        Returns
        -------
        self
        """
        data = self._read(z, y, sample_weight, groups=groups, strata=strata, time=time)
        settings, self._library = Settings.of(self, data.y), frame_library(z, y)
        covariates = data.covariates
        is_column = settings.has_formula or len(getattr(z, "shape", ())) < 2
        flat = len(covariates.names) == 1 and is_column
        with ONE_BLAS_THREAD, elapsed_bar(self.progress):
            outcome = fit_model(settings, data, flat)
            fitted, estimates, _ = outcome
            names, coefficients, stderr, _ = fitted.table
        self.intercept_, self.coef_ = float(coefficients[0]), coefficients[1:].copy()
        self.stderr_ = stderr[1:].copy()
        self._fitted, self.lam_ = fitted, fitted.lam
        self.terms_, self.link_ = list(names), fitted.solved.link
        self.bandwidth_ = covariates.decode_bandwidth(estimates.bandwidth)
        self.design_ = Design(as_given(estimates.points, covariates), estimates.tuples)
        self.first_step_, self.n_on_edge_ = estimates.values, fitted.solved.edge.n_held
        self.covariates_ = covariates
        self.n_features_in_ = len(covariates.names)
        self.__dict__.pop("feature_names_in_", None)
        if covariates.named:
            self.feature_names_in_ = np.array(covariates.names, dtype=object)
        self._facts, statistic = describe(settings, data, outcome), settings.statistic
        self._figures = Figures(
            fitted,
            self.design_,
            self.first_step_,
            estimates.bandwidth,
            profiles_of(data, fitted),
            quantity(statistic, data.y_names),
            statistic.comparison,
            statistic.win.theta(0.5) if statistic.win and fitted.n_slots > 1 else None,
        )
        return self

    def _read(self, z: Any, y: Any, sample_weight: Any, **labels: Any) -> Data:
        settings, period = Settings.of(self), self.period
        if settings.has_formula:
            if period is not None:
                raise ValueError("period belongs in the formula, as in s(hour, period=24).")
            z, period = self.basis.read(z)
        data = read_data(
            z,
            settings.statistic.outcomes(y),
            sample_weight=sample_weight,
            nan_policy=self.nan_policy,
            ordinal_y=settings.statistic.ordinal_columns,
            **labels,
        )
        return wrap(data, period)

    @property
    def path_(self) -> Path:
        """The Lasso path: ``lam`` (L,), ``coef`` (L, r) and ``intercept`` (L,)."""
        check_is_fitted(self)
        return self._fitted.path()

    def predict(self, z: Any, *others: Any) -> Floats:
        """Predict θ(z) on the diagonal, or θ(z1, ..., zk) on tuples.

        Parameters
        ----------
        z, *others : array-like of shape (N,) or (N, p), or data frame
            One set of points if the design is diagonal, and otherwise one for each argument of g.
            A single point is repeated. Named columns are matched by name.

        Returns
        -------
        ndarray of shape (N,)

        Warns
        -----
        CondustatWarning
            Once, if any point lies outside the design's range. Also if a prediction is NaN, because
            the data can't determine it.
        """
        check_is_fitted(self)
        return self._fitted.predict((z, *others))

    def predict_interval(self, z: Any, *others: Any, confidence_level: float = 0.95) -> Floats:
        """Return pointwise confidence intervals for θ.

        They come from the unpenalised fit of the whole basis, so that neither shrinkage nor
        selection costs coverage. They are therefore not centred on `predict`.

        Parameters
        ----------
        z, *others
            As in `predict`.
        confidence_level : float, default 0.95

        Returns
        -------
        ndarray of shape (N, 2)
        """
        check_is_fitted(self)
        with elapsed_bar(self.progress):
            return self._fitted.predict_interval((z, *others), confidence_level)

    def score(self, z: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the mean squared gap between `predict` and these rows' pseudo-values.

        Higher is better. The pseudo-values come from the default basis on these rows alone, so
        every model has the same target: θ given all the columns of `z`. They are noisy, so only
        differences between models on the same rows mean much.

        Parameters
        ----------
        z, y
            New rows, as in `fit`. After a formula, one frame may hold both. Its other columns count
            as covariates, so pass only those that one of your models uses.
        sample_weight : array-like or str, optional
            The rows' weights, or the name of a column of z.

        Returns
        -------
        float
        """
        check_is_fitted(self)
        if self._fitted.n_slots > 1 or self._figures.comparison:
            raise ValueError(
                "score needs a model on the diagonal, where each row has a value; this one "
                "compares points. Choose between such models with wald_test."
            )
        weights, name = named_weights(z, sample_weight), sample_weight
        if self._fitted.formula_terms is not None:
            y = self.basis.read_outcomes(z) if y is None else y
            z = self.basis.every_covariate(z, name if isinstance(name, str) else None)
        kept = (
            "marginal",
            "nan_policy",
            "method",
            "n_tuples",
            "rng",
            "n_jobs",
            "executor",
            "progress",
        )
        options = {name: getattr(self, name) for name in kept}
        # Under the identity link, the pseudo-values are those of θ itself.
        default = UStatRegression(
            self.functional, link="identity", design="diagonal", lam=0, **options
        )
        data = default._read(z, y, weights)
        covariates = data.covariates
        points = covariates.decode(data.z)
        predictions = self.predict(points if covariates.named else tuple(points.values()))
        with ONE_BLAS_THREAD, elapsed_bar(self.progress):
            return score(Settings.of(default, data.y), data, predictions, self.covariates_.names)

    def conf_int(self, confidence_level: float = 0.95) -> Floats:
        """Return confidence intervals for the coefficients, aligned with `coef_`.

        They belong to the unpenalised refit on the selected terms. A dropped term gets NaN.

        Parameters
        ----------
        confidence_level : float, default 0.95

        Returns
        -------
        ndarray of shape (r, 2)
        """
        check_is_fitted(self)
        alpha = 1 - probability("confidence_level", confidence_level)
        return self._fitted.table.uncertainty.interval(alpha)[1:]

    def wald_test(self, terms: Any = None, *, value: float | None = None) -> WaldTest:
        """Test that some coefficients are all zero, in the unpenalised fit.

        Parameters
        ----------
        terms : str, int or list of them, optional
            Names from `terms_` or `to_frame`, or positions. A covariate's name stands for all its
            terms, unless a `basis` of yours has a term of that name. The category after ``|`` tests
            that its levels are alike. By default, test that θ is constant, within any such levels.
        value : float, optional
            Test instead that θ equals this everywhere, such as 0 for a correlation.

        Returns
        -------
        WaldTest
            With ``statistic``, ``df`` and ``pvalue``.
        """
        check_is_fitted(self)
        if value is None:
            with elapsed_bar(self.progress):
                return Tests(self._fitted).wald_test(terms)
        if terms is not None:
            raise ValueError("value is a test of the whole model, so terms must be None with it.")
        with ONE_BLAS_THREAD:
            return Tests(self._fitted).test_value(value)

    def to_frame(self, confidence_level: float = 0.95) -> Any:
        """Return the coefficients as a table, on the scale of the link.

        Parameters
        ----------
        confidence_level : float, default 0.95

        Returns
        -------
        data frame
            Of the library that the data came in, with the columns ``term``, ``coef``, ``stderr``,
            ``statistic``, ``pvalue``, ``lower`` and ``upper``. A spline is one row, with its joint
            test. After a Lasso, all but ``coef`` belong to the refit on the selected terms.
        """
        check_is_fitted(self)
        with elapsed_bar(self.progress):
            rows = linear_rows(self._fitted, confidence_level) + spline_rows(self._fitted)
        names = "term", "coef", "stderr", "statistic", "pvalue", "lower", "upper"
        return build_frame({n: [getattr(row, n) for row in rows] for n in names}, self._library)

    def average(
        self,
        z: Any,
        *others: Any,
        by: str | None = None,
        sample_weight: Any = None,
        confidence_level: float = 0.95,
    ) -> Any:
        """Return the mean of θ over some rows, which its standard error takes as given.

        Parameters
        ----------
        z, *others
            As in `predict`. Rows with missing values follow `nan_policy`.
        by : str, optional
            A categorical covariate, for the mean over each category's own rows.
        sample_weight : array-like or str, optional
            The rows' weights, or the name of a column of z.
        confidence_level : float, default 0.95

        Returns
        -------
        data frame
            With the columns ``term``, ``value``, ``stderr``, ``lower`` and ``upper``. As in
            `predict_interval`, the inference allows for selection and smoothing.
        """
        check_is_fitted(self)
        with ONE_BLAS_THREAD, elapsed_bar(self.progress):
            rows = read_rows(self._fitted, (z, *others), sample_weight, self.nan_policy)
            table = average_table(self._fitted, *rows, by, confidence_level)
        return build_frame(table, self._library)

    def effects(self, z: Any, *, sample_weight: Any = None, confidence_level: float = 0.95) -> Any:
        """Return each covariate's mean effect on θ over some rows.

        That is the mean slope for a number, or for a date per day, and for each category the mean
        difference from the first. A comparison sets each row against itself, and changes the
        covariate in the second point.

        Parameters
        ----------
        z, sample_weight, confidence_level
            As in `average`.

        Returns
        -------
        data frame
            As from `average`.
        """
        check_is_fitted(self)
        with ONE_BLAS_THREAD, elapsed_bar(self.progress):
            points = (z,) * self._fitted.n_slots
            rows = read_rows(self._fitted, points, sample_weight, self.nan_policy)
            table = effects_table(self._fitted, *rows, confidence_level)
        return build_frame(table, self._library)

    def summary(self, confidence_level: float = 0.95) -> Summary:
        """Return the settings, the coefficient table and the test that θ is constant.

        Parameters
        ----------
        confidence_level : float, default 0.95

        Returns
        -------
        Summary
            Prints as text, and shows as a table in a notebook. It has ``as_text()``,
            ``as_html()`` and ``as_latex()``.
        """
        check_is_fitted(self)
        with elapsed_bar(self.progress):
            return summarise(self._fitted, self._facts, confidence_level)

    def design_matrix(self) -> Floats:
        """Return the terms at each row of `design_`, without the intercept.

        Returns
        -------
        ndarray of shape (M, r)
        """
        check_is_fitted(self)
        points, tuples = self.design_.encode(self.covariates_), self.design_.indices
        slots = [points] if tuples is None else points[tuples.T]
        model, columns = self._fitted.model, [column for slot in slots for column in slot.T]
        matrix = model.terms.matrix(columns)
        if (own := model.intercepts) is None:
            return matrix
        contrasts = Contrasts(own.category.position, own.category.names).matrix(columns)
        return np.asarray(own.category.spliced(matrix.T, contrasts.T).T)

    def plot(
        self, covariate: Any = None, ax: Any = None, *, by: str | None = None, **options: Any
    ) -> Any:
        """Draw θ and its pointwise intervals along a covariate, averaged over the others.

        Parameters
        ----------
        covariate : str, optional
            By default, draw the whole fit over estimates in windows. If one plot can't hold it,
            draw a panel for each of up to 12 covariates, or the first in a given `ax`.
        ax : matplotlib.axes.Axes, optional
            It may also come first.
        by : str, optional
            A categorical covariate, for a curve at each of its categories.
        **options
            As in `Estimate.plot`.

        Returns
        -------
        matplotlib.axes.Axes
            The first, if there are several.
        """
        check_is_fitted(self)
        if hasattr(covariate, "figure"):
            covariate, ax = ax, covariate
        with ONE_BLAS_THREAD, elapsed_bar(self.progress):
            return self._figures.plot(covariate, ax, by, **options)

    def plot_coefficients(
        self, ax: Any = None, *, confidence_level: float = 0.95, **style: Any
    ) -> Any:
        """Draw each coefficient with its interval, without the intercept and the splines.

        A term in large or small units is shown per power of ten, as in "income (per 10,000)".

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
        confidence_level : float, default 0.95
        **style
            Passed to matplotlib.

        Returns
        -------
        matplotlib.axes.Axes
        """
        check_is_fitted(self)
        spreads = dict(zip(self.terms_, self._fitted.spreads, strict=True))
        rows = linear_rows(self._fitted, confidence_level)
        if not (rows := [row for row in rows if row.term in spreads and not np.isnan(row.stderr)]):
            raise ValueError("The model has no coefficient to draw but splines'. Use plot().")
        names, table = [r.term for r in rows], np.array([(r.refit, r.lower, r.upper) for r in rows])
        scale = f" ({self.link_.name} scale)" * (self.link_.name != "identity")
        title = f"{self._figures.title}: coefficient{scale}"
        return plot_coefficients(
            ax, names, table, np.array([spreads[n] for n in names]), title, style
        )

    def plot_check(self, estimate: Drawable | None = None, ax: Any = None, **options: Any) -> Any:
        """Draw the fit against kernel estimates, which assume no model.

        Parameters
        ----------
        estimate : Estimate, optional
            Of the same functional on the same covariates. The fit is dashed over its curves. By
            default, `first_step_` is drawn against the fit, which suits any number of covariates.
        ax : matplotlib.axes.Axes, optional
        **options
            As in `Estimate.plot`.

        Returns
        -------
        matplotlib.axes.Axes
        """
        check_is_fitted(self)
        return self._figures.check(estimate, ax, options)

    def plot_path(self, ax: Any = None) -> Any:
        """Draw each coefficient against `lam`.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional

        Returns
        -------
        matplotlib.axes.Axes
        """
        path = self.path_
        # Scaled, the coefficients of terms in different units can share an axis.
        return plot_path(ax, self.terms_, path.lam, path.coef * path.scale, self.lam_, self.coef_)

    def __sklearn_clone__(self) -> Self:
        # An executor is a live resource: clones share it, and a pickle leaves it behind.
        twin: Self = BaseEstimator.__sklearn_clone__(copy.copy(self))
        twin.executor = self.executor
        return twin

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "executor": None}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        return tags
