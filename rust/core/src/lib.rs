//! Conditional U-statistics (equation 1 of arXiv:1903.10914) and their influence values.
//!
//! Data flows one way: a [`Sample`] is sorted once; each point gets a window; queries are
//! packed into tiles of eight neighbouring points; each [`Term`] sums its g over a batch of tiles,
//! by a fast algorithm or by the general engine; an [`Estimator`] divides by the total weight.

mod cut;
mod data;
mod distinct;
mod dots;
mod engine;
mod error;
mod estimator;
mod flat;
mod influence;
mod lanes;
mod lasso;
mod matrices;
mod pair_sums;
mod parallel;
mod plan;
mod regressors;
mod sign_tree;
mod sliding;
mod sum;
mod sums;
mod windows;

pub use data::{Observations, Sample, Sorted, finite_columns, largest_size, midranks};
pub use distinct::{distinct_rows, first_positions, totals};
pub use engine::{Integrand, NATIVE_TILE_LEN, Shard, UseTile, fill_buffer};
pub use error::{Error, Result};
pub use estimator::{Estimator, Means, Method, Queries, Settings};
pub use influence::{Linearisation, Strata, gram};
pub use lanes::tanh;
pub use lasso::descend;
pub use matrices::{Matrices, MatrixKind, matrices};
pub use pair_sums::{PairFunction, PairRows, PairSums};
pub use parallel::{Monitor, Threads};
pub use regressors::{Cubics, Factor, Regressors, locate};
pub use sliding::{Extent, Profile, Series, Slid, Sliding, centred_ranges, slide, trailing_ranges};
pub use sums::{MISSING, Outcome, Term};
pub use windows::{Kernel, Smoother, partition};
