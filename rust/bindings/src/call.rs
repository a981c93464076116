//! Runs work of the core without the GIL, and turns every failure into a Python exception.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use condustat_core::{Error, Monitor, Result, Threads};
use pyo3::exceptions::{PyMemoryError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

use crate::{exit, memory};

/// Work of fewer steps, each about one visit to a row, is over before a thread could wake.
const INLINE_STEPS: usize = 12_000;

pub struct Call<'a, 'py> {
    pub py: Python<'py>,
    pub steps: usize,
    pub n_jobs: Option<usize>,
    /// Called now and then with the fraction done.
    pub report: Option<&'a Py<PyAny>>,
}

impl Call<'_, '_> {
    pub fn run<T: Send>(self, work: impl FnOnce(&Monitor) -> Result<T> + Send) -> PyResult<T> {
        let Self { py, steps, n_jobs, report } = self;
        // The pools are looked up with the GIL held, so no fork can happen while they are locked.
        let threads = (steps > INLINE_STEPS).then(|| Threads::new(n_jobs)).transpose();
        let poll = |fraction: f64| {
            Python::attach(|py| {
                py.check_signals()?;
                exit::check(py)?;
                report.map_or(Ok(()), |report| report.call1(py, (fraction,)).map(drop))
            })
            .map_err(external)
        };
        let run = AssertUnwindSafe(|| match threads? {
            Some(threads) => {
                let start = Instant::now();
                let result = threads.run(work, poll);
                memory::release_after(start.elapsed());
                result
            }
            None => Monitor::default().watch(work),
        });
        let panicked = |_| Err(Error::Internal("the core panicked; please report this".to_owned()));
        exit::awaited(py, || {
            py.detach(|| catch_unwind(run).unwrap_or_else(panicked)).map_err(exception)
        })
    }
}

/// Carries a Python exception through the core.
pub fn external(error: impl Into<PyErr>) -> Error {
    Error::External(Box::new(error.into()))
}

pub fn exception(error: Error) -> PyErr {
    match error {
        Error::External(inner) => match inner.downcast::<PyErr>() {
            Ok(raised) => *raised,
            Err(other) => PyRuntimeError::new_err(other.to_string()),
        },
        Error::OutOfMemory { .. } => PyMemoryError::new_err(error.to_string()),
        Error::Internal(_) => PyRuntimeError::new_err(error.to_string()),
        _ => PyValueError::new_err(error.to_string()),
    }
}
