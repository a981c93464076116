//! Influence values φ, the derivatives of the estimates by the log of each row's sample weight,
//! and the sums over them that standard errors need.

mod by_lane;
mod by_pair;
mod comparisons;
mod covariance;
mod crossed;
mod held;
mod sampling;
mod scores;
mod values;

pub use scores::gram;
pub use values::Linearisation;

use std::ops::Range;

use crate::lanes::Lanes;
use crate::plan::Stretch;

/// About the most bytes of influence values or derivatives to hold at a time.
const WAVE_BYTES: usize = 400 << 20;

/// Runs of at least two stretches that fit in memory, if each tile takes `arrays` arrays of lanes.
fn waves(stretches: &[Stretch], arrays: usize) -> Vec<Range<usize>> {
    let mut waves: Vec<Range<usize>> = Vec::new();
    let mut held = 0;
    for (index, stretch) in stretches.iter().enumerate() {
        let bytes = stretch.tiles.len() * arrays * stretch.rows.len() * size_of::<Lanes>();
        held += bytes;
        match waves.last_mut() {
            Some(wave) if held <= WAVE_BYTES || wave.len() % 2 == 1 => wave.end += 1,
            _ => {
                waves.push(index..index + 1);
                held = bytes;
            }
        }
    }
    waves
}
