//! Sums of any g: over every tuple, or over a random sample of them.

mod enumeration;
mod integrand;
mod sampling;
mod tuple_sampler;
mod weight_table;

pub(crate) use enumeration::Enumeration;
pub use enumeration::Shard;
pub(crate) use integrand::{Formula, One, check_symmetry};
pub use integrand::{Integrand, NATIVE_TILE_LEN};
pub(crate) use sampling::{Draws, Sampling};
