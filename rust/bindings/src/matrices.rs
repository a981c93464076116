//! A sum for every pair of columns.

use condustat_core::{Queries, Smoother};
use numpy::{IntoPyArray, PyArray1, PyArray3, PyReadonlyArray2};
use pyo3::prelude::*;

use crate::call::{Call, exception};
use crate::sample::Sample;

type Stack<'py> = Bound<'py, PyArray3<f64>>;

/// `windows` is the points and a row of bandwidths for each. Gives the fields of `Matrices`.
#[pyfunction]
pub fn matrices<'py>(
    sample: &Bound<'py, Sample>,
    sum: &str,
    windows: (PyReadonlyArray2<f64>, PyReadonlyArray2<f64>),
    smoother: (String, usize),
    has_gaps: bool,
    report: Option<Py<PyAny>>,
) -> PyResult<(Stack<'py>, Option<Stack<'py>>, Bound<'py, PyArray1<bool>>)> {
    let (py, Sample { inner: sample, n_jobs }) = (sample.py(), sample.get());
    let sum = sum.parse().map_err(exception)?;
    let smoother = Smoother { kernel: smoother.0.parse().map_err(exception)?, degree: smoother.1 };
    let queries =
        Queries { points: windows.0.as_array(), bandwidths: windows.1.as_array(), tuples: None };
    let sizes = [queries.points.nrows(), sample.n_rows(), sample.n_columns().pow(2)];
    let steps = sizes.into_iter().fold(1, usize::saturating_mul) / 16;
    let found = Call { py, steps, n_jobs: *n_jobs, report: report.as_ref() }.run(|monitor| {
        condustat_core::matrices(sample.clone(), sum, queries, smoother, has_gaps, monitor)
    })?;
    let own = found.own.map(|own| own.into_pyarray(py));
    Ok((found.cross.into_pyarray(py), own, found.exact.into_pyarray(py)))
}
