//! The observations: sorted once, searched by box, and viewed a few windows at a time.

mod chunk;
mod columns;
mod frame;
#[cfg(target_arch = "x86_64")]
mod network;
mod permute;
mod ranked;
mod rows;
mod sample;
mod slabs;
mod sort;
mod spread;
mod whole;

pub(crate) use chunk::Chunk;
pub use columns::{finite_columns, largest_size};
pub(crate) use frame::Frame;
pub(crate) use permute::{counting_sort, gather, scatter};
pub(crate) use ranked::Ranked;
pub(crate) use rows::{Rows, overlap, pieces};
pub(crate) use sample::nearest_image;
pub use sample::{Observations, Sample};
pub use sort::{Sorted, midranks};
