"""A formula means what it says, or is refused with the form that does."""

import pickle
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import condustat as cs
from condustat._formula.read import read_formula


def visits(n=300):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.uniform(1, 3, n), "w": rng.normal(size=n)})
    data["k"], data["g"] = rng.integers(1, 4, n), rng.choice([*"abc"], n)
    data["f"], data["h"] = rng.random((2, n)) < 0.5
    data["before"], data["after"] = rng.integers(0, 100, (2, n))
    grades = ["low", "mid", "high"]
    data["grade"] = pd.Categorical.from_codes(rng.integers(3, size=n), grades, ordered=True)
    data["t"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, n), unit="D")
    data["gap"] = data.x.where(rng.random(n) < 0.8)
    data["y"] = data.x * data.k + data.w + data.grade.cat.codes + rng.normal(size=n)
    return data


DATA = visits()


def assert_same_fit(formula, expected, data=DATA, functional="mean"):
    """`expected` holds the columns of the terms, and perhaps y."""
    fit, plain = cs.regress(functional, formula, data), pd.DataFrame({"y": DATA.y} | expected)
    values = cs.regress(functional, "y ~ .", plain).predict(plain)
    assert_allclose(fit.predict(data), values, atol=1e-8)
    for row in range(3):
        assert_allclose(pickle.loads(pickle.dumps(fit)).predict(data[row : row + 1]), values[row])


@pytest.mark.parametrize(
    ("terms", "names"),
    [
        (". - w", "x k"),
        (". - `w` - Q('k')", "x"),
        (".**2 - x:w", "x w k x:k w:k"),
        (". - x + log(x)", "w k log(x)"),
        (". * x", "x w k w:x k:x"),
        (". - y", "x w k"),
        ("`x` + x + Q('x')", "x"),
        ("(1 + x):w", "w x:w"),
        ("0 + C(k) / x - 1", "k=1 k=2 k=3 k=1:x k=2:x k=3:x"),
    ],
)
def test_a_dot_and_quotes_give_the_terms_of_the_grammar(terms, names):
    assert cs.regress("mean", f"y ~ {terms}", DATA[["y", "x", "w", "k"]]).terms_ == names.split()


@pytest.mark.parametrize(
    ("formula", "form"),
    [
        ("y**2 ~ x", "I(y ** 2)"),
        ("y^2 ~ x", "I(y ** 2)"),
        ("after - before ~ x", "I(after - before)"),
        ("(after - before) / x ~ w", "I((after - before) / x)"),
        ("-y ~ x", "I(-y)"),
        ("y + 1 ~ x", "I(y + 1)"),
        ("y + y ~ x", "I(y + y)"),
        ("100 * y ~ x", "I(100 * y)"),
        ("y ~ x + x^2", "I(x ** 2)"),
        ("y ~ x + log(x)**2", "I(log(x) ** 2)"),
        ("y ~ x**0.5", "I(x ** 0.5)"),
        ("y ~ x + x:x", "I(x * x)"),
        ("y ~ x * x", "I(x * x)"),
        ("y ~ x:w:x", "I(x * w * x)"),
        ("y ~ w + after - before", "I(after - before)"),
        ("y ~ -x + w", "I(-x)"),
        ("y ~ 1 / x", "I(1 / x)"),
        ("y ~ x / 100", "I(x / 100)"),
        ("y ~ after / x", "I(after / x)"),
        ("y ~ (after + before) / x", "I((after + before) / x)"),
        ("y ~ (x - 1):w", "I(x - 1)"),
    ],
)
def test_arithmetic_that_the_grammar_discards_is_refused_with_a_form_that_works(formula, form):
    with pytest.raises(ValueError, match=re.escape(f"write {form}.")):
        cs.regress("mean", formula, DATA)
    assert cs.regress("mean", f"w ~ {form}", DATA).terms_ == [form]


@pytest.mark.parametrize(
    "term",
    [
        "I(x / x.max())",
        "I(x > x.mean())",
        "I(k - k.median())",
        "I(k - k.min())",
        "I(x - np.mean(x))",
        "I(x / max(x))",
        "x.clip(upper=x.quantile(0.99))",
        "x.clip(lower=x.quantile(0.01))",
        "x.rank()",
        "x.cumsum()",
        "I(x.groupby(g).transform('mean'))",
        "gap.fillna(gap.mean())",
        "pd.qcut(x, 3)",
        "C(x > x.median())",
        "pd.get_dummies(g, drop_first=True)",
    ],
)
def test_a_term_that_reads_other_rows_is_refused(term):
    with pytest.raises(ValueError, match="depends on the other rows"):
        cs.regress("mean", f"y ~ {term}", DATA)


@pytest.mark.parametrize("data", [DATA, pl.from_pandas(DATA)], ids=["pandas", "polars"])
def test_ordered_categories_compare_by_their_order(data):
    if isinstance(data, pl.DataFrame):
        data = data.with_columns(pl.col("grade").cast(str).cast(pl.Enum(["low", "mid", "high"])))
    assert_same_fit("y ~ I(grade >= 'mid')", {"a": DATA.grade != "low"}, data)
    assert_same_fit("I(grade > 'mid') ~ x", {"y": DATA.grade == "high", "x": DATA.x}, data)
    with_reference = "y ~ C(grade, Treatment('high')) + I(x * (grade < 'high'))"
    assert_same_fit(with_reference, {"a": DATA.grade, "b": DATA.x * (DATA.grade != "high")}, data)
    scores = "y ~ grade.map({'low': 0, 'mid': 1, 'high': 5})"
    assert_same_fit(scores, {"a": np.array([0, 1, 5])[DATA.grade.cat.codes]}, data)


def test_a_comparison_may_name_a_category_without_rows_and_new_rows_may_be_text():
    fit = cs.regress("mean", "y ~ I(grade >= 'mid')", DATA[DATA.grade != "mid"])
    means = DATA.groupby("grade", observed=True).y.mean()
    assert_allclose(fit.predict({"grade": ["high", "low"]}), means[["high", "low"]])


@pytest.mark.parametrize(
    ("dtype", "code", "expected"),
    [
        ("uint8", "-after", -DATA.after),
        ("uint8", "after - before", DATA.after - DATA.before),
        ("int8", "after * before", DATA.after * DATA.before),
        ("Int8", "after ** 2", DATA.after**2),
        ("int64", "f + h", 1.0 * DATA.f + DATA.h),
        ("int64", "f - h", 1.0 * DATA.f - DATA.h),
        ("int64", "-f", -1.0 * DATA.f),
        ("int64", "(x > 2) + (w > 0)", 1.0 * (DATA.x > 2) + (DATA.w > 0)),
        ("int64", "~f | h", ~DATA.f | DATA.h),
        ("int64", "grade.cat.codes * 100", 100.0 * DATA.grade.cat.codes),
    ],
)
def test_small_integers_and_flags_do_arithmetic(dtype, code, expected):
    data = DATA.astype({"before": dtype, "after": dtype})
    assert_same_fit(f"I({code}) ~ w", {"y": expected, "w": DATA.w}, data)
    assert_same_fit(f"y ~ I({code})", {"a": expected}, data)


FILLED = DATA.gap.fillna(0)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("y ~ gap.fillna(0) + gap.isna()", {"a": FILLED, "b": DATA.gap.isna()}),
        ("y ~ log(gap.fillna(0) + 1):w", {"a": np.log1p(FILLED) * DATA.w}),
        ("y ~ np.where(gap.isna(), w, gap)", {"a": DATA.gap.fillna(DATA.w)}),
        ("y ~ center(gap.fillna(w))", {"a": DATA.gap.fillna(DATA.w)}),
        ("gap.isna() ~ w", {"y": DATA.gap.isna(), "w": DATA.w}),
        ("I(2 * gap.fillna(0)) ~ w", {"y": 2 * FILLED, "w": DATA.w}),
        ("y ~ exp10(x)", {"a": 10**DATA.x}),
        ("y ~ k.map({1: 0, 2: 0, 3: 1})", {"a": DATA.k == 3}),
        ("y ~ I(center(x) * center(x))", {"a": (DATA.x - DATA.x.mean()) ** 2}),
        ("y ~ x.apply(lambda v: np.log(v))", {"a": np.log(DATA.x)}),
        ("y ~ x.apply(lambda gap: max(gap, 2))", {"a": DATA.x.clip(2)}),
        ("y ~ I([log(v) for v in x])", {"a": np.log(DATA.x)}),
        ("y ~ t.dt.month", {"a": DATA.t.dt.month}),
        ("y ~ C(t.dt.month)", {"a": DATA.t.dt.month.astype("category")}),
        ("y ~ I((x - 2).abs())", {"a": (DATA.x - 2).abs()}),
        ("y ~ I(t - pd.Timestamp('2020-01-01'))", {"a": DATA.t}),
        ("y ~ I(g.isin(['a', '(0, 1]']))", {"a": DATA.g == "a"}),
    ],
)
def test_python_code_gives_its_column(formula, expected):
    for data in DATA, pl.from_pandas(DATA):
        assert_same_fit(formula, expected, data)


def test_a_filled_column_serves_every_method_and_only_its_gaps_are_kept():
    data = DATA.assign(g=DATA.g.where(DATA.k > 1), w=DATA.w.where(DATA.index >= 9))
    fit = cs.regress("std", "y ~ s(gap.fillna(0)) + g.fillna('none') + I(gap.fillna(0) > w)", data)
    assert "291 (9 dropped" in str(fit.summary())
    assert fit.average(data)["value"][0] == pytest.approx(fit.predict(data[9:]).mean())
    at = {"gap": [np.nan, 0], "g": None, "w": 1}
    assert_allclose(fit.predict(at), fit.predict(at | {"gap": 0, "g": "none"})[0])
    assert fit.plot("gap.fillna(0)").lines


def test_text_may_be_parsed_in_the_formula():
    data = DATA.assign(gap=DATA.gap.astype(str).where(DATA.gap.notna(), "."))
    fit = cs.regress("mean", "y ~ pd.to_numeric(gap, errors='coerce')", data)
    assert_allclose(fit.coef_, cs.regress("mean", "y ~ gap", DATA).coef_)
    assert fit.predict({"gap": ["2.5"]}) == pytest.approx(fit.intercept_ + 2.5 * fit.coef_[0])


def test_a_column_has_one_reference():
    fit = cs.regress("mean", "y ~ C(g, Treatment('b')) + x + C(g):x + w + g:w", DATA)
    assert [name for name in fit.terms_ if name.startswith("g=b")] == []
    with pytest.raises(ValueError, match="a column has one reference"):
        cs.regress("mean", "y ~ C(g, Treatment('b')) + x + C(g, Treatment('c')):x", DATA)


@pytest.mark.parametrize(("rest", "count"), [("", 4), (" - 1", 5), (" * g", 14)])
def test_a_spline_basis_with_an_intercept_loses_a_column_beside_another(rest, count):
    fit = cs.regress("mean", f"y ~ bs(x, df=5, include_intercept=True){rest}", DATA)
    same = cs.regress("mean", f"y ~ bs(x, df=4){rest.replace(' - 1', '')}", DATA)
    assert len(fit.terms_) == count
    assert_allclose(fit.predict(DATA), same.predict(DATA))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("cbind(y, w) ~ x", r"'a \+ b ~ x'"),
        ("y ~ factor(k)", r"Write C\(x\)"),
        ("y ~ as.factor(k)", r"Write C\(x\)"),
        ("y ~ relevel(g, 'b')", "contr.treatment"),
        ("y ~ ns(x, 3)", r"cr\(x, df=4, constraints='center'\)"),
        ("y ~ x + offset(w)", r"I\(y - x\)"),
        ("y ~ lag(x)", r"shift\(1\)"),
        ("y ~ I(x^2)", r"A power is written \*\*"),
        ("y ~ x > 2", r"inside I\(\)"),
        ("y ~ x | g + x", r"one column after \|.*C\(year\)"),
        ("y ~ I(g == 'A')", r"False in every row.*\['a', 'b', 'c'\]"),
        ("y ~ I(x.mean())", "one value for each row"),
        ("y ~ X", "Did you mean 'x'"),
        (". ~ x", "no column"),
        ("y ~ . - befor", "Did you mean 'before'"),
    ],
)
def test_a_refusal_gives_our_form(formula, message):
    with pytest.raises(ValueError, match=message):
        cs.regress("mean", formula, DATA)


def test_the_natural_spline_that_a_message_offers_works():
    fit = cs.regress("mean", "y ~ cr(x, df=4, constraints='center')", DATA)
    assert len(fit.terms_) == 4
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(DATA[:1]), fit.predict(DATA)[0])


def test_a_list_with_a_value_for_each_row_is_no_constant():
    factors = DATA.w.tolist()  # noqa: F841
    with pytest.raises(ValueError, match="'factors', which is no column"):
        cs.regress("mean", "y ~ I(x * factors)", DATA)


def test_columns_may_have_the_names_of_functions_options_and_the_intercept():
    names = {"x": "log", "w": "df", "k": "C", "after": "intercept", "before": "µg"}
    formula = "y ~ log(log) + bs(df, df=4) + C(C) + intercept + I(µg / 2)"
    fit = cs.regress("mean", formula, data := DATA.rename(columns=names))
    same = cs.regress("mean", "y ~ log(x) + bs(w, df=4) + C(k) + after + I(before / 2)", DATA)
    assert_allclose(fit.coef_, same.coef_)
    plain = cs.UStatRegression("mean").fit(data[["intercept"]], data.y)
    for terms in fit.to_frame()["term"], plain.to_frame()["term"]:
        assert terms.is_unique
        assert {"(intercept)", "intercept"} <= {*terms}


def test_a_column_may_not_have_the_name_of_another_term():
    for name, term in ("log(x)", "log(x)"), ("g=b", "g"):
        with pytest.raises(ValueError, match="two terms named"):
            cs.regress("mean", f"y ~ `{name}` + {term}", DATA.assign(**{name: DATA.w}))


def test_other_functions_can_read_a_formula():
    def compare(formula, data, by):
        return read_formula(formula, data, by=by, groups=None)

    shift = 2  # noqa: F841
    y, terms, intercept, arguments = compare("I(y + shift) ~ .", DATA[["y", "x", "g"]], "g")
    assert_allclose(y["I(y + shift)"].values, DATA.y + 2)
    assert list(terms.read(DATA)[0]) == ["x"]
    assert intercept
    assert arguments["by"].equals(DATA.g)
    assert compare("y ~ 1", DATA, "g").terms.terms == []
