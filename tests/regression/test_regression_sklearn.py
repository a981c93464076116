"""scikit-learn's conventions."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import condustat as cs
from condustat.basis import Fourier, Polynomial, Spline

DATA = cs.datasets.dependence(1000, shape="bumpy", rng=0)
POINTS = np.linspace(0.1, 0.9, 9)

NOT_APPLICABLE = {
    "check_fit1d": "A one-dimensional z is one covariate.",
    "check_fit2d_predict1d": "With p covariates, p values are one point.",
    "check_sample_weight_equivalence_on_dense_data": (
        "Weights are not repeat counts: a U-statistic pairs a row with its copy, not with itself."
    ),
    "check_n_features_in_after_fitting": "The error is raised, but says z where this expects X.",
    "check_estimators_empty_data_messages": "The error is raised, in terms of z and its columns.",
}


@parametrize_with_checks(
    [cs.UStatRegression("mean", basis=Polynomial(1)), cs.UStatRegression("mean")],
    expected_failed_checks=lambda model: NOT_APPLICABLE,
)
@pytest.mark.filterwarnings("ignore::condustat.CondustatWarning")
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("basis", [None, Spline(3) + Fourier(1) + np.cbrt])
def test_clone_and_pickle(basis):
    model = cs.UStatRegression("kendall_tau", basis=basis).fit(DATA.z, DATA.y)
    for twin in (clone(model).fit(DATA.z, DATA.y), pickle.loads(pickle.dumps(model))):
        assert_array_equal(twin.predict(POINTS), model.predict(POINTS))
        assert_array_equal(twin.predict_interval(POINTS), model.predict_interval(POINTS))
        assert_array_equal(twin.path_.coef, model.path_.coef)
        assert str(twin.summary()) == str(model.summary())


def test_clones_share_an_executor_and_pickles_leave_it():
    with ThreadPoolExecutor(1) as pool:
        model = cs.UStatRegression("kendall_tau", executor=pool).fit(DATA.z, DATA.y)
        twin, stored = clone(model), pickle.loads(pickle.dumps(model))
        assert twin.executor is model.executor is pool
        assert stored.executor is None
        assert_array_equal(twin.fit(DATA.z, DATA.y).predict(POINTS), stored.predict(POINTS))


def test_threads_change_no_bit():
    one, four = (cs.UStatRegression("kendall_tau", n_jobs=n).fit(DATA.z, DATA.y) for n in (1, 4))
    assert_array_equal(one.conf_int(), four.conf_int())


def test_a_fitted_model_keeps_no_observations():
    data = cs.datasets.dependence(200_000, rng=0)
    stored = pickle.dumps(cs.UStatRegression("kendall_tau").fit(data.z, data.y))
    assert len(stored) < 200_000  # A byte a row.


def test_pipeline():
    z, points = DATA.z[:, None], POINTS[:, None]
    pipeline = make_pipeline(StandardScaler(), cs.UStatRegression("kendall_tau")).fit(z, DATA.y)
    alone = cs.UStatRegression("kendall_tau").fit(z, DATA.y)
    assert_allclose(pipeline.predict(points), alone.predict(points), atol=1e-9)
    assert pipeline.set_params(ustatregression__lam=0.5).fit(z, DATA.y)[-1].lam_ == 0.5


def test_feature_names_follow_the_last_fit():
    model = cs.UStatRegression("kendall_tau").fit(pd.DataFrame({"age": DATA.z}), DATA.y)
    assert model.feature_names_in_.tolist() == ["age"]
    assert not hasattr(model.fit(DATA.z, DATA.y), "feature_names_in_")
    assert model.n_features_in_ == 1


@pytest.mark.parametrize("method", ["summary", "conf_int", "wald_test", "design_matrix"])
def test_unfitted(method):
    with pytest.raises(NotFittedError):
        getattr(cs.UStatRegression("mean"), method)()
