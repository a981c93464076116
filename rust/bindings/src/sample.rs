//! The sorted observations.

use std::sync::Arc;

use condustat_core::Observations;
use ndarray::{ArrayView, Dimension};
use numpy::{Element, IntoPyArray, PyArray, PyArray1, PyArray2, PyArrayMethods};
use numpy::{PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use crate::call::Call;

#[pyclass(frozen, module = "condustat._core")]
pub struct Sample {
    pub inner: Arc<condustat_core::Sample>,
    pub n_jobs: Option<usize>,
}

type Matrix<'py> = Bound<'py, PyArray2<f64>>;
type Vector<'py, T> = Bound<'py, PyArray1<T>>;

#[pymethods]
impl Sample {
    /// `kinds` says which covariates are categories, and gives the period of each, or 0.
    #[new]
    fn new(
        py: Python,
        z: PyReadonlyArray2<f64>,
        y: PyReadonlyArray2<f64>,
        weights: Option<PyReadonlyArray1<f64>>,
        clusters: Option<PyReadonlyArray1<u32>>,
        kinds: (Vec<bool>, Vec<f64>),
        n_jobs: Option<usize>,
    ) -> PyResult<Self> {
        let observations = Observations {
            z: z.as_array(),
            y: y.as_array(),
            weights: weights.as_ref().map(|weights| weights.as_array()),
            clusters: clusters.as_ref().map(|clusters| clusters.as_array()),
        };
        let steps = observations.z.len() / 2 + observations.y.len() / 16;
        let call = Call { py, steps, n_jobs, report: None };
        let inner = call
            .run(|_| condustat_core::Sample::new(observations, &kinds.0)?.with_periods(&kinds.1))?;
        Ok(Self { inner: Arc::new(inner), n_jobs })
    }

    /// Read-only views of z, y, the weights and the clusters, in the sorted order.
    fn arrays<'py>(
        this: &Bound<'py, Self>,
    ) -> (Matrix<'py>, Matrix<'py>, Option<Vector<'py, f64>>, Option<Vector<'py, u32>>) {
        let Observations { z, y, weights, clusters } = this.get().inner.observations();
        (
            view(this, z),
            view(this, y),
            weights.map(|w| view(this, w)),
            clusters.map(|c| view(this, c)),
        )
    }

    fn has_ties(&self, py: Python, column: usize) -> PyResult<bool> {
        let call = Call { py, steps: self.inner.n_rows() / 2, n_jobs: self.n_jobs, report: None };
        call.run(|_| self.inner.has_ties(column))
    }

    fn original_rows<'py>(this: &Bound<'py, Self>) -> Vector<'py, u32> {
        view(this, this.get().inner.original_rows().into())
    }
}

fn view<'py, T: Element, D: Dimension>(
    owner: &Bound<'py, Sample>,
    array: ArrayView<T, D>,
) -> Bound<'py, PyArray<T, D>> {
    // SAFETY: the sample never changes or moves its arrays, and the view keeps it alive.
    let view = unsafe { PyArray::borrow_from_array(&array, owner.clone().into_any()) };
    view.readwrite().make_nonwriteable();
    view
}

/// Ranks from 0, with tied values sharing their average.
#[pyfunction]
#[pyo3(signature = (column, n_jobs=None))]
pub fn midranks<'py>(
    py: Python<'py>,
    column: PyReadonlyArray1<f64>,
    n_jobs: Option<usize>,
) -> PyResult<Vector<'py, f64>> {
    let column = column.as_array();
    let ranks = Call { py, steps: column.len() / 2, n_jobs, report: None }.run(|_| {
        Ok(condustat_core::midranks(column.as_standard_layout().as_slice().unwrap_or_default()))
    })?;
    Ok(ranks.into_pyarray(py))
}
