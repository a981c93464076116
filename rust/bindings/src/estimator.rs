//! The sums at a set of queries.

use condustat_core::{
    Linearisation, Method, Monitor, Queries, Result, Settings, Shard, Smoother, Strata,
};
use ndarray::Array2;
use numpy::{IntoPyArray, PyArray1, PyArray2, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::call::{Call, exception};
use crate::sample::Sample;
use crate::term::Term;

type Matrix<'py> = Bound<'py, PyArray2<f64>>;
type Vector<'py> = Bound<'py, PyArray1<f64>>;
type Report = Option<Py<PyAny>>;

/// Points, bandwidths with a row for each point or one for all, and tuples.
#[derive(FromPyObject)]
struct QueryArrays<'py>(
    PyReadonlyArray2<'py, f64>,
    PyReadonlyArray2<'py, f64>,
    Option<PyReadonlyArray2<'py, u32>>,
);

/// The number of tuples to draw, the seed, and each query's id.
#[derive(FromPyObject)]
struct Draws<'py>(usize, u64, PyReadonlyArray1<'py, u64>);

/// The terms' means, and the statistic's gradient.
#[derive(FromPyObject)]
struct LinearisationArrays<'py>(PyReadonlyArray2<'py, f64>, PyReadonlyArray2<'py, f64>);

impl LinearisationArrays<'_> {
    fn view(&self) -> Linearisation<'_> {
        Linearisation { means: self.0.as_array(), gradient: self.1.as_array() }
    }
}

/// Each unit's stratum, and each stratum's two factors.
#[derive(FromPyObject)]
struct StrataArrays<'py>(PyReadonlyArray1<'py, u32>, PyReadonlyArray2<'py, f64>);

impl StrataArrays<'_> {
    fn view(&self) -> PyResult<Strata<'_>> {
        Ok(Strata { of_unit: self.0.as_slice()?, factors: self.1.as_array() })
    }
}

#[pyclass(frozen, module = "condustat._core")]
pub struct Estimator {
    inner: condustat_core::Estimator,
    n_jobs: Option<usize>,
    steps: usize,
}

#[pymethods]
impl Estimator {
    #[new]
    fn new(
        sample: &Bound<Sample>,
        terms: Vec<PyRef<Term>>,
        queries: QueryArrays,
        smoother: (String, usize),
        enumerate: bool,
        draws: Option<Draws>,
        shard: (usize, usize),
    ) -> PyResult<Self> {
        let (py, Sample { inner: sample, n_jobs }) = (sample.py(), sample.get());
        let terms: Vec<_> = terms.iter().map(|term| term.0.clone()).collect();
        let (points, bandwidths) = (queries.0.as_array(), queries.1.as_array());
        let bandwidths = (bandwidths.broadcast(points.dim()))
            .ok_or_else(|| PyValueError::new_err("bandwidth does not match the points"))?;
        let tuples = queries.2.as_ref().map(|tuples| tuples.as_array());
        let settings = Settings {
            smoother: Smoother {
                kernel: smoother.0.parse().map_err(exception)?,
                degree: smoother.1,
            },
            method: match draws {
                Some(Draws(n_tuples, seed, ids)) => {
                    Method::Sample { n_tuples, seed, query_ids: ids.as_array().to_vec() }
                }
                None if enumerate => Method::Enumerate,
                None => Method::Fastest,
            },
            shard: Shard { index: shard.0, count: shard.1 },
        };
        // Finding a Gaussian window can take a scan of its rows.
        let scanned = if settings.smoother.kernel.is_gaussian() { sample.n_rows() / 4 } else { 0 };
        let steps = 10 * points.len() * points.ncols() + tuples.map_or(0, |t| t.len()) + scanned;
        let inner = Call { py, steps, n_jobs: *n_jobs, report: None }.run(|monitor| {
            let queries = Queries { points, bandwidths, tuples };
            condustat_core::Estimator::new(sample.clone(), &terms, queries, settings, monitor)
        })?;
        let steps = inner.row_visits().saturating_add((inner.evaluations() / 16.0) as usize);
        Ok(Self { inner, n_jobs: *n_jobs, steps })
    }

    /// About how many values of g the general engine needs.
    #[getter]
    fn evaluations(&self) -> f64 {
        self.inner.evaluations()
    }

    /// The rows, in the sample's sorted order, that any of the given points gives weight to.
    fn rows<'py>(
        &self,
        py: Python<'py>,
        points: Vec<u32>,
    ) -> PyResult<Bound<'py, PyArray1<usize>>> {
        Ok(self.inner.rows(&points).map_err(exception)?.into_pyarray(py))
    }

    fn means<'py>(
        &self,
        py: Python<'py>,
        report: Report,
    ) -> PyResult<(Matrix<'py>, Vector<'py>, Vector<'py>)> {
        let means = self.call(py, &report).run(|monitor| Ok(self.inner.means(monitor)))?;
        Ok((
            means.values.into_pyarray(py),
            means.mass.into_pyarray(py),
            means.n_effective.into_pyarray(py),
        ))
    }

    fn influence_sums<'py>(
        &self,
        py: Python<'py>,
        linearisation: LinearisationArrays,
        n_powers: usize,
        strata: Option<StrataArrays>,
        report: Report,
    ) -> PyResult<Matrix<'py>> {
        let linearisation = linearisation.view();
        let strata = strata.as_ref().map(StrataArrays::view).transpose()?;
        self.matrix(py, report, |monitor| {
            self.inner.influence_sums(linearisation, n_powers, strata, monitor)
        })
    }

    fn covariance<'py>(
        &self,
        py: Python<'py>,
        linearisation: LinearisationArrays,
        report: Report,
    ) -> PyResult<Matrix<'py>> {
        let linearisation = linearisation.view();
        self.matrix(py, report, |monitor| self.inner.covariance(linearisation, monitor))
    }

    fn scores<'py>(
        &self,
        py: Python<'py>,
        linearisation: LinearisationArrays,
        combinations: Option<PyReadonlyArray2<f64>>,
        report: Report,
    ) -> PyResult<Matrix<'py>> {
        let (linearisation, combinations) =
            (linearisation.view(), combinations.as_ref().map(|c| c.as_array()));
        self.matrix(py, report, |monitor| self.inner.scores(linearisation, combinations, monitor))
    }

    fn sampling_variance<'py>(
        &self,
        py: Python<'py>,
        linearisation: LinearisationArrays,
        report: Report,
    ) -> PyResult<Vector<'py>> {
        let linearisation = linearisation.view();
        let variances = self
            .call(py, &report)
            .run(|monitor| self.inner.sampling_variance(linearisation, monitor))?;
        Ok(variances.into_pyarray(py))
    }
}

impl Estimator {
    fn call<'a, 'py>(&self, py: Python<'py>, report: &'a Report) -> Call<'a, 'py> {
        Call { py, steps: self.steps, n_jobs: self.n_jobs, report: report.as_ref() }
    }

    fn matrix<'py>(
        &self,
        py: Python<'py>,
        report: Report,
        work: impl FnOnce(&Monitor) -> Result<Array2<f64>> + Send,
    ) -> PyResult<Matrix<'py>> {
        // Derivatives take about three times the visits that totals do.
        let call = Call { steps: self.steps.saturating_mul(3), ..self.call(py, &report) };
        Ok(call.run(work)?.into_pyarray(py))
    }
}

/// SᵀS, with bits that do not depend on the number of threads.
#[pyfunction]
pub fn gram<'py>(
    py: Python<'py>,
    scores: PyReadonlyArray2<f64>,
    n_jobs: Option<usize>,
) -> PyResult<Matrix<'py>> {
    let scores = scores.as_array();
    let call = Call { py, steps: scores.len() / 8, n_jobs, report: None };
    Ok(call.run(|_| Ok(condustat_core::gram(scores)))?.into_pyarray(py))
}
