//! Single passes over an array, for which NumPy would take several.

use numpy::{IntoPyArray, PyArray1, PyArray2, PyArrayDyn};
use numpy::{PyReadonlyArray1, PyReadonlyArray2, PyReadonlyArrayDyn};
use pyo3::prelude::*;

use crate::call::{Call, exception};

type Indices<'py> = Bound<'py, PyArray1<isize>>;
type Matrix<'py> = Bound<'py, PyArray2<f64>>;

/// A copy as (columns, rows), or `None` if any value is not finite.
#[pyfunction]
pub fn finite_columns<'py>(
    matrix: PyReadonlyArray2<'py, f64>,
    n_jobs: Option<usize>,
) -> PyResult<Option<Matrix<'py>>> {
    let (py, matrix) = (matrix.py(), matrix.as_array());
    let call = Call { py, steps: matrix.len() / 16, n_jobs, report: None };
    Ok(call.run(|_| Ok(condustat_core::finite_columns(matrix)))?.map(|copy| copy.into_pyarray(py)))
}

/// The largest absolute value, or NaN if any is NaN.
#[pyfunction]
pub fn largest_size(values: PyReadonlyArrayDyn<f64>) -> f64 {
    condustat_core::largest_size(values.as_array())
}

/// The first position of each distinct row, and every row's index among those.
#[pyfunction]
pub fn distinct_rows<'py>(matrix: PyReadonlyArray2<'py, f64>) -> (Indices<'py>, Indices<'py>) {
    let (firsts, indices) = condustat_core::distinct_rows(matrix.as_array());
    (firsts.into_pyarray(matrix.py()), indices.into_pyarray(matrix.py()))
}

/// The first position of each code from 0 to the largest, or -1 if it doesn't occur.
#[pyfunction]
pub fn first_positions<'py>(codes: PyReadonlyArray1<'py, u32>) -> PyResult<Indices<'py>> {
    Ok(condustat_core::first_positions(codes.as_slice()?).into_pyarray(codes.py()))
}

/// The sum of the values of each code below `size`.
#[pyfunction]
pub fn totals<'py>(
    codes: PyReadonlyArray1<'py, u32>,
    values: PyReadonlyArray1<f64>,
    size: usize,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let totals = condustat_core::totals(codes.as_slice()?, values.as_slice()?, size);
    Ok(totals.map_err(exception)?.into_pyarray(codes.py()))
}

#[pyfunction]
pub fn tanh<'py>(values: PyReadonlyArrayDyn<'py, f64>) -> Bound<'py, PyArrayDyn<f64>> {
    let mut copy = values.as_array().to_owned();
    condustat_core::tanh(copy.as_slice_memory_order_mut().expect("a new array"));
    copy.into_pyarray(values.py())
}
