//! The module `condustat._core`: arrays in and out, the GIL, callbacks and errors.

mod arrays;
mod call;
mod estimator;
mod exit;
mod matrices;
mod memory;
mod pair_sums;
mod regressors;
mod sample;
mod sliding;
mod term;

use pyo3::prelude::*;

// `call` and `exit` rely on the GIL to keep a fork from happening while they hold a lock.
#[pymodule(gil_used = true)]
mod _core {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::arrays::{
        distinct_rows, finite_columns, first_positions, largest_size, tanh, totals,
    };
    #[pymodule_export]
    use crate::estimator::{Estimator, gram};
    #[pymodule_export]
    use crate::matrices::matrices;
    #[pymodule_export]
    use crate::pair_sums::PairSums;
    #[pymodule_export]
    use crate::regressors::{Regressors, descend, locate, partition, sort};
    #[pymodule_export]
    use crate::sample::{Sample, midranks};
    #[pymodule_export]
    use crate::sliding::{can_slide, can_slide_variances, centred_ranges, slide, trailing_ranges};
    #[pymodule_export]
    use crate::term::Term;

    #[pymodule_export]
    #[allow(non_upper_case_globals)]
    const __version__: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_export]
    const MISSING: f64 = condustat_core::MISSING;

    #[pymodule_init]
    fn init(module: &Bound<PyModule>) -> PyResult<()> {
        crate::memory::keep_large_buffers();
        let handler = wrap_pyfunction!(crate::exit::end_calls, module)?;
        module.py().import("atexit")?.call_method1("register", (handler,)).map(drop)
    }
}
