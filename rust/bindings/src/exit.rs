//! Ends the calls of daemon threads before the interpreter shuts down.
//!
//! Up to Python 3.13, a thread that asks for the GIL after that is killed where it stands. Inside
//! a user's g, with the core's frames on its stack, that aborts the process.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};
use std::time::Duration;

use pyo3::exceptions::PySystemExit;
use pyo3::prelude::*;

struct Calls {
    /// The process of each call under way. A forked child inherits entries that never end.
    processes: Vec<u32>,
    /// The thread that runs the exit handlers. Later handlers may still call the core.
    exiting: Option<ThreadId>,
}

/// Locked only with the GIL held, so never during a fork.
fn calls(_: Python) -> MutexGuard<'static, Calls> {
    static CALLS: Mutex<Calls> = Mutex::new(Calls { processes: Vec::new(), exiting: None });
    CALLS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Raises `SystemExit`, which ends a thread in silence, if another thread is ending the process.
pub fn check(py: Python) -> PyResult<()> {
    let exiting = calls(py).exiting;
    match exiting {
        Some(id) if id != thread::current().id() => Err(PySystemExit::new_err(())),
        _ => Ok(()),
    }
}

/// Runs a call that the exit has to wait for.
pub fn awaited<T>(py: Python, call: impl FnOnce() -> PyResult<T>) -> PyResult<T> {
    check(py)?;
    calls(py).processes.push(std::process::id());
    let result = call();
    calls(py).processes.pop();
    result
}

/// An `atexit` handler. Each call notices it at its next [`check`].
#[pyfunction]
pub fn end_calls(py: Python) -> PyResult<()> {
    calls(py).exiting = Some(thread::current().id());
    while calls(py).processes.contains(&std::process::id()) {
        py.detach(|| thread::sleep(Duration::from_millis(5)));
        py.check_signals()?;
    }
    Ok(())
}
