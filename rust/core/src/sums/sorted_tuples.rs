//! Sums on the diagonal of a g that depends on the gaps in its sorted tuple. O(m).
//!
//! A recurrence along sorted y keeps sums over the subsets of the rows passed. Only gaps enter and
//! no weight is subtracted, so offsets and dominant weights cancel nothing.

use multiversion::multiversion;

use crate::lanes::{CHUNK, Lanes, add_at};
use crate::plan::Batch;
use crate::sum::{Partials, Sum};
use crate::windows::Weights;

/// Sums over the subsets of the rows passed, which are the starts of tuples.
pub trait Subsets: Copy + Send + Sync {
    /// Moves on by a gap in y.
    fn advance(&mut self, gap: f64);

    /// Passes a row, and returns the sum over the tuples that end at it, per unit of its weight.
    fn take(&mut self, weight: Lanes) -> Lanes;

    /// The sum over the tuples that a row completes, from the subsets on its two sides.
    fn join(&self, other: &Self) -> Lanes;
}

pub struct SortedTuples<S> {
    pub column: usize,
    /// The subsets of no rows, for the walk up and for the walk down.
    pub empty: [S; 2],
}

/// Some subsets, and the y that they have reached.
type Front<S> = (S, f64);

#[inline(always)]
fn move_to<S: Subsets>((subsets, reached): &mut Front<S>, y: f64) {
    subsets.advance((y - *reached).abs());
    *reached = y;
}

#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn pass_chunk<S: Subsets>(front: &mut Front<S>, y: &[f64], weights: &[Lanes]) -> Lanes {
    let (mut below, mut total) = (*front, Lanes::ZERO);
    for (&y, &weight) in y.iter().zip(weights) {
        move_to(&mut below, y);
        total += below.0.take(weight) * weight;
    }
    *front = below;
    total
}

/// Replaces a chunk's weights by the derivatives by them, and takes `above` down through it.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn differentiate_chunk<S: Subsets>(
    start: &Front<S>,
    above: &mut Front<S>,
    y: &[f64],
    weights: &mut [Lanes],
) {
    let (mut below, mut history) = (*start, Vec::with_capacity(CHUNK));
    for (&y, &weight) in y.iter().zip(&*weights) {
        move_to(&mut below, y);
        history.push(below.0);
        below.0.take(weight);
    }
    for ((below, &y), weight) in history.iter().zip(y).zip(weights).rev() {
        move_to(above, y);
        let derivative = below.join(&above.0);
        above.0.take(*weight);
        *weight = derivative;
    }
}

impl<S: Subsets> SortedTuples<S> {
    /// The total. `checkpoint` sees the subsets before each chunk of sorted rows.
    fn walk_up(&self, weights: &Weights, mut checkpoint: impl FnMut(Front<S>)) -> Lanes {
        let (sorted, mut buffer) = (weights.frame.sorted(self.column), [Lanes::ZERO; CHUNK]);
        let (mut below, mut total) = ((self.empty[0], 0.0), Lanes::ZERO);
        for chunk in weights.frame.chunks(0..sorted.order.len()) {
            checkpoint(below);
            let filled = weights.fill(&sorted.order[chunk.clone()], &mut buffer);
            total += pass_chunk(&mut below, &sorted.values[chunk], filled);
        }
        total
    }
}

impl<S: Subsets> Sum for SortedTuples<S> {
    fn totals(&self, batch: &Batch) -> Vec<Lanes> {
        batch.tiles.iter().map(|tile| self.walk_up(&batch.weights(&tile.slots[0]), drop)).collect()
    }

    fn add_partials(&self, batch: &Batch, scales: &[Lanes], out: &mut Partials) {
        let (sorted, mut buffer) = (batch.frame.sorted(self.column), [Lanes::ZERO; CHUNK]);
        for ((tile, &scale), out) in batch.tiles.iter().zip(scales).zip(out) {
            let (weights, mut checkpoints) = (batch.weights(&tile.slots[0]), Vec::new());
            self.walk_up(&weights, |below| checkpoints.push(below));
            let mut above = (self.empty[1], 0.0);
            let chunks = sorted.order.chunks(CHUNK).zip(sorted.values.chunks(CHUNK));
            for ((rows, y), below) in chunks.zip(&checkpoints).rev() {
                let chunk = weights.fill(rows, &mut buffer);
                differentiate_chunk(below, &mut above, y, chunk);
                add_at(&mut out[0], 0, rows, chunk, scale);
            }
        }
    }

    fn sorted_columns(&self) -> Vec<usize> {
        vec![self.column]
    }
}
