//! Everything that can go wrong in the core.

use ndarray::Array2;

/// The most evaluations of g that one call may ask for.
pub const MAX_EVALUATIONS: f64 = 1e13;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Invalid(String),
    #[error(
        "this needs about {0:.1e} evaluations of g, above the limit of {MAX_EVALUATIONS:.0e}. \
         Use a smaller bandwidth or fewer points, or sample the tuples with n_tuples"
    )]
    TooMuchWork(f64),
    #[error("g returned {} for the arguments {arguments:?}, which carry weight", non_finite(*.value))]
    NonFinite { value: f64, arguments: Vec<Vec<f64>> },
    #[error("there is no memory for a result of {rows} by {columns}. Use fewer points")]
    OutOfMemory { rows: usize, columns: usize },
    /// An error of the caller's own, from g or from the polling function.
    #[error(transparent)]
    External(Box<dyn std::error::Error + Send + Sync>),
    #[error("internal error: {0}")]
    Internal(String),
}

pub type Result<T> = std::result::Result<T, Error>;

fn non_finite(value: f64) -> &'static str {
    if value.is_nan() { "NaN" } else { "an infinite value" }
}

/// Refuses an argument unless `condition` holds.
pub(crate) fn require(condition: bool, message: &str) -> Result<()> {
    if condition { Ok(()) } else { Err(Error::Invalid(message.to_owned())) }
}

/// A matrix of zeros, or an error where `Array2::zeros` would abort the process.
pub(crate) fn try_zeros(rows: usize, columns: usize) -> Result<Array2<f64>> {
    let fits = rows
        .checked_mul(columns)
        .is_some_and(|len| Vec::<f64>::new().try_reserve_exact(len).is_ok());
    if fits {
        Ok(Array2::zeros((rows, columns)))
    } else {
        Err(Error::OutOfMemory { rows, columns })
    }
}
