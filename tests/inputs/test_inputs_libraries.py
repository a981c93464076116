"""Types on which pandas, Polars and Arrow differ give one result."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import condustat as cs

RNG = np.random.default_rng(0)
X, Y = RNG.random((2, 300))
CODES = np.where(np.arange(300) % 50 == 7, -1, (2 * Y + RNG.random(300)).astype(int))
LABELS = {"text": ["low", "mid", "high"], "integers": [30, 10, 20]}
DAYS = pd.date_range("2021-03-01", periods=300, tz="Europe/Paris", unit="us")


def in_two_chunks(column):
    return pa.chunked_array([pa.array(column[:100]), pa.array(column[100:])])


IN_ARROW = {
    "array": pa.array,
    "chunks": in_two_chunks,
    "pandas": lambda column: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(column))),
}


def results(category):
    options = {"bandwidth": 0.3, "nan_policy": "omit"}
    as_z = cs.estimate("variance", (X, category), Y, **options)
    as_groups = cs.estimate("variance", X, Y, [0.5], groups=category, **options)
    as_y = cs.estimate("kendall_tau", X, (Y, category), [0.5], **options)
    return as_z.value, list(np.asarray(as_z.to_frame()["z[1]"])), as_groups.stderr, as_y.value


@pytest.mark.parametrize("hold", IN_ARROW.values(), ids=IN_ARROW)
@pytest.mark.parametrize("labels", LABELS.values(), ids=LABELS)
def test_an_arrow_dictionary_is_the_same_pandas_categorical(labels, hold):
    category = pd.Categorical.from_codes(CODES, labels, ordered=True)
    for actual, expected in zip(results(hold(category)), results(category), strict=True):
        assert_array_equal(actual, expected)


def test_categories_from_parquet(tmp_path):
    frame = pd.DataFrame({"x": X, "band": pd.Categorical.from_codes(CODES % 3, LABELS["text"])})
    frame.to_parquet(tmp_path / "frame.parquet")
    read = pd.read_parquet(tmp_path / "frame.parquet", dtype_backend="pyarrow")
    expected = cs.estimate("mean", frame, Y, bandwidth=0.3).value
    for same in (read, pa.RecordBatch.from_pandas(frame)):
        assert_array_equal(cs.estimate("mean", same, Y, bandwidth=0.3).value, expected)


@pytest.mark.parametrize(
    "hold",
    [
        lambda text: pl.Series(text, dtype=pl.Categorical),
        lambda text: pa.array(text).dictionary_encode(),
    ],
    ids=["polars", "arrow"],
)
def test_categories_in_order_of_appearance_have_no_ranks(hold):
    grade = hold([LABELS["text"][code] for code in CODES])
    with pytest.raises(TypeError, match="ordered categories"):
        cs.estimate("kendall_tau", X, (Y, grade), [0.5], bandwidth=0.3)


@pytest.mark.parametrize("hold", [pd.Series, pl.Series, pa.array])
def test_dates_come_back_in_their_time_zone(hold):
    frame = cs.estimate("mean", hold(pd.Series(DAYS)), Y, DAYS[[9, 99]], bandwidth="20D").to_frame()
    dates = pl.DataFrame(frame)["z"]
    assert dates.dtype.time_zone == "Europe/Paris"
    assert [date.astimezone(dt.UTC) for date in dates] == list(DAYS[[9, 99]])


def test_an_unnamed_series_of_text():
    text = np.array(LABELS["text"])[CODES]
    expected = cs.estimate("mean", text, Y).value
    assert_array_equal(cs.estimate("mean", pd.Series(text, dtype="string"), Y).value, expected)


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_polars_labels_are_sorted_whatever_their_numbers(dtype):
    labels = np.array(["unused", "pear", "Zoo", "\xe9clair", "apple"])[np.r_[0, CODES % 4 + 1]]
    z = pl.concat([pl.Series(labels).cast(dtype)[1:100], pl.Series(labels).cast(dtype)[100:]])
    found, expected = cs.estimate("variance", z, Y), cs.estimate("variance", labels[1:], Y)
    assert found.design.points.tolist() == ["Zoo", "apple", "pear", "\xe9clair"]
    assert_array_equal(found.value, expected.value)


@pytest.mark.parametrize("library", [pd, pl])
def test_a_frame_of_floats_keeps_its_names_and_gaps(library):
    found = cs.estimate("correlation", None, library.DataFrame({"x": X, "y": Y}))
    assert found.y_names == ("x", "y")
    assert_array_equal(found.value, cs.estimate("correlation", None, (X, Y)).value)
    with pytest.raises(ValueError, match=r"column 'y'.* 1 missing"):
        cs.estimate("correlation", None, library.DataFrame({"x": X, "y": [*Y[1:].tolist(), None]}))
