//! Passes over the rows of a regression.

use condustat_core::{Factor, Monitor, Result};
use numpy::{IntoPyArray, PyArray1, PyArray2, PyArrayDyn, PyArrayMethods, PyUntypedArrayMethods};
use numpy::{PyArray3, PyReadonlyArray1, PyReadonlyArray2, PyReadonlyArrayDyn};
use pyo3::prelude::*;

use crate::call::{Call, exception};

type Matrix<'py> = Bound<'py, PyArray2<f64>>;
type Vector<'py, T = f64> = Bound<'py, PyArray1<T>>;
type Array = Py<PyArrayDyn<f64>>;

/// Values, a count and cubics. The values are (count, n) for dense columns. Otherwise they are
/// (n,): codes of `count` levels or, with cubics, places among `count` intervals.
#[derive(FromPyObject)]
struct FactorArrays(Array, usize, Option<Array>);

type Borrowed<'py> = (PyReadonlyArrayDyn<'py, f64>, usize, Option<PyReadonlyArrayDyn<'py, f64>>);

#[pyclass(frozen, module = "condustat._core")]
pub struct Regressors {
    blocks: Vec<Vec<FactorArrays>>,
    n_rows: usize,
    pub n_jobs: Option<usize>,
}

#[pymethods]
impl Regressors {
    #[new]
    fn new(blocks: Vec<Vec<FactorArrays>>, n_rows: usize, n_jobs: Option<usize>) -> Self {
        Self { blocks, n_rows, n_jobs }
    }

    fn gram<'py>(&self, weights: PyReadonlyArray1<'py, f64>) -> PyResult<Matrix<'py>> {
        let (py, weights) = (weights.py(), weights.as_slice()?);
        Ok(self.run(py, |x, monitor| x.gram(weights, monitor))?.into_pyarray(py))
    }

    fn cross<'py>(
        &self,
        other: &Self,
        weights: PyReadonlyArray1<'py, f64>,
    ) -> PyResult<Matrix<'py>> {
        let (py, weights) = (weights.py(), weights.as_slice()?);
        let borrowed = other.borrow(py);
        let other = other.view(&borrowed)?;
        Ok(self.run(py, |x, monitor| x.cross(&other, weights, monitor))?.into_pyarray(py))
    }

    fn sums<'py>(&self, values: PyReadonlyArray1<'py, f64>) -> PyResult<Vector<'py>> {
        let (py, values) = (values.py(), values.as_slice()?);
        Ok(self.run(py, |x, monitor| x.sums(values, monitor))?.into_pyarray(py))
    }

    fn sums_by_label<'py>(
        &self,
        values: PyReadonlyArray1<'py, f64>,
        labels: PyReadonlyArray1<u32>,
        start: usize,
        stop: usize,
    ) -> PyResult<Matrix<'py>> {
        let (py, values, labels) = (values.py(), values.as_slice()?, labels.as_slice()?);
        let sums = self.run(py, |x, monitor| x.sums_by_label(values, labels, start..stop, monitor));
        Ok(sums?.into_pyarray(py))
    }

    fn times<'py>(&self, coef: PyReadonlyArray2<'py, f64>) -> PyResult<Matrix<'py>> {
        let (py, coef) = (coef.py(), coef.as_array());
        Ok(self.run(py, |x, monitor| x.times(coef, monitor))?.into_pyarray(py))
    }

    fn quadratic<'py>(&self, matrix: PyReadonlyArray2<'py, f64>) -> PyResult<Vector<'py>> {
        let (py, matrix) = (matrix.py(), matrix.as_array());
        Ok(self.run(py, |x, monitor| x.quadratic(matrix, monitor))?.into_pyarray(py))
    }

    fn product_scores<'py>(
        &self,
        coef: PyReadonlyArray2<'py, f64>,
        chosen: Vec<usize>,
        values: PyReadonlyArray1<f64>,
    ) -> PyResult<Bound<'py, PyArray3<f64>>> {
        let (py, coef, values) = (coef.py(), coef.as_array(), values.as_slice()?);
        let sums = self.run(py, |x, monitor| x.product_scores(coef, &chosen, values, monitor));
        Ok(sums?.into_pyarray(py))
    }
}

impl Regressors {
    pub fn borrow<'py>(&self, py: Python<'py>) -> Vec<Vec<Borrowed<'py>>> {
        let read = |array: &Array| array.bind(py).readonly();
        let factor = |f: &FactorArrays| (read(&f.0), f.1, f.2.as_ref().map(read));
        self.blocks.iter().map(|block| block.iter().map(factor).collect()).collect()
    }

    pub fn view<'a>(
        &self,
        blocks: &'a [Vec<Borrowed>],
    ) -> PyResult<condustat_core::Regressors<'a>> {
        let blocks = blocks.iter().map(|block| block.iter().map(factor).collect());
        condustat_core::Regressors::new(blocks.collect::<PyResult<_>>()?, self.n_rows)
            .map_err(exception)
    }

    fn run<T: Send>(
        &self,
        py: Python,
        work: impl FnOnce(&condustat_core::Regressors, &Monitor) -> Result<T> + Send,
    ) -> PyResult<T> {
        let borrowed = self.borrow(py);
        let (view, steps) = (self.view(&borrowed)?, self.n_rows * self.blocks.len() / 8);
        Call { py, steps, n_jobs: self.n_jobs, report: None }.run(|monitor| work(&view, monitor))
    }
}

fn factor<'a>((array, count, cubics): &'a Borrowed) -> PyResult<Factor<'a>> {
    let (values, count) = (array.as_slice()?, *count);
    Ok(match cubics {
        Some(cubics) => {
            let cubics = cubics.as_slice()?.as_chunks().0.as_chunks().0;
            Factor::Cubic { places: values, cubics, n_intervals: count }
        }
        None if array.ndim() == 2 => Factor::Columns { values, count },
        None => Factor::Levels { codes: values, count },
    })
}

/// Each value's interval among the breaks, plus its fraction of that interval.
#[pyfunction]
pub fn locate<'py>(
    values: PyReadonlyArray1<'py, f64>,
    breaks: PyReadonlyArray1<f64>,
    n_jobs: Option<usize>,
) -> PyResult<Vector<'py>> {
    let (py, values, breaks) = (values.py(), values.as_slice()?, breaks.as_slice()?);
    let call = Call { py, steps: values.len() / 4, n_jobs, report: None };
    Ok(call.run(|_| condustat_core::locate(values, breaks))?.into_pyarray(py))
}

/// Each row's cell, among cells of neighbours along the axes with a mass of `least` or more.
#[pyfunction]
pub fn partition<'py>(
    axes: Vec<PyReadonlyArray1<f64>>,
    masses: PyReadonlyArray1<'py, f64>,
    least: f64,
    n_jobs: Option<usize>,
) -> PyResult<Vector<'py, u32>> {
    let (py, masses) = (masses.py(), masses.as_slice()?);
    let axes = axes.iter().map(|axis| Ok(axis.as_slice()?)).collect::<PyResult<Vec<_>>>()?;
    let call = Call { py, steps: masses.len(), n_jobs, report: None };
    Ok(call.run(|_| condustat_core::partition(&axes, masses, least))?.into_pyarray(py))
}

/// The finite values in increasing order, and the position that each had. Ties keep their order.
#[pyfunction]
pub fn sort<'py>(
    values: PyReadonlyArray1<'py, f64>,
    n_jobs: Option<usize>,
) -> PyResult<(Vector<'py>, Vector<'py, u32>)> {
    let (py, values) = (values.py(), values.as_slice()?);
    let call = Call { py, steps: values.len() / 2, n_jobs, report: None };
    let sorted = call.run(|_| Ok(condustat_core::Sorted::new(values)))?;
    Ok((sorted.values.into_pyarray(py), sorted.order.into_pyarray(py)))
}

/// Some sweeps of coordinate descent on the Lasso.
#[pyfunction]
pub fn descend<'py>(
    gram: PyReadonlyArray2<'py, f64>,
    target: PyReadonlyArray1<f64>,
    bounds: PyReadonlyArray1<f64>,
    start: PyReadonlyArray1<f64>,
    sweeps: usize,
) -> PyResult<Vector<'py>> {
    let (target, bounds, start) = (target.as_array(), bounds.as_array(), start.as_array());
    let b = condustat_core::descend(gram.as_array(), target, bounds, start, sweeps);
    Ok(b.map_err(exception)?.into_pyarray(gram.py()))
}
