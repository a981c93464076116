//! Turns a sweep into a sum of order 2, on the diagonal and on crossed tiles.

use std::ops::Range;

use multiversion::multiversion;

use super::sweep::{Emit, Factors, LOWER};
use crate::data::Frame;
use crate::lanes::{CHUNK, LANES, Lanes, add_at, add_outer, dot};
use crate::plan::{Batch, Layout};
use crate::sum::{Comparison, Partials, Sum};
use crate::windows::{Group, Weights};

/// A g of order 2 that is zero on a repeated row and can be summed along a sorted order.
pub trait PairSweep: Send + Sync {
    fn sorted_columns(&self) -> Vec<usize>;

    /// Emits, in one or several parts for each row i, a sum over the rows j on either side of it.
    fn sweep(&self, weights: &Weights, factors: Factors, emit: &mut Emit);

    /// The same if only some rows need their answers.
    fn sweep_at(&self, _rows: Range<usize>, weights: &Weights, factors: Factors, emit: &mut Emit) {
        self.sweep(weights, factors, emit);
    }

    /// Σ w(i)·answer(i) for the walk up, which meets each pair once.
    fn total_upwards(&self, weights: &Weights) -> Lanes {
        let mut total = Lanes::ZERO;
        self.sweep(weights, LOWER, &mut |_, weights, answers| total += dot(weights, answers));
        total
    }

    /// The factors that make that sum Σ w(j)·g(i, j), and those for Σ w(j)·g(j, i).
    fn factors(&self) -> [Factors; 2] {
        [[1.0, 1.0]; 2]
    }

    fn comparison(&self) -> Option<Comparison> {
        None
    }

    fn fixed_mean(&self, _frame: &Frame) -> Option<f64> {
        None
    }
}

pub struct Pairs<S>(pub S);

impl<S: PairSweep> Pairs<S> {
    /// The factors for g(i, j) + g(j, i).
    fn either_order(&self) -> Factors {
        let [first, second] = self.0.factors();
        [first[0] + second[0], first[1] + second[1]]
    }

    /// One sweep with the second slot's weights serves every group in the first slot.
    fn add_crossed_totals(&self, firsts: &[Weights], second: &Weights, totals: &mut [Lanes]) {
        let mut buffer = [Lanes::ZERO; CHUNK];
        let rows =
            firsts.iter().map(Weights::span).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
        self.0.sweep_at(
            rows.unwrap_or_default(),
            second,
            self.0.factors()[0],
            &mut |rows, _, answers| {
                for (first, table) in firsts.iter().zip(totals.chunks_mut(LANES)) {
                    contract(first, rows, answers, &mut buffer, table);
                }
            },
        );
    }
}

/// Adds Σ first(row)·answer(row) to `table`, skipping the rows outside the first slot's windows.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn contract(
    first: &Weights,
    rows: &[u32],
    answers: &[Lanes],
    buffer: &mut [Lanes],
    table: &mut [Lanes],
) {
    let (start, len) = (first.span().start as u32, first.span().len() as u32);
    let (mut kept, mut kept_rows, mut count) = ([0u8; CHUNK], [0; CHUNK], 0);
    for (word, offset) in rows.chunks(64).zip((0..).step_by(64)) {
        let inside = |(bit, row): (usize, &u32)| u64::from(row.wrapping_sub(start) < len) << bit;
        let mut bits = word.iter().enumerate().map(inside).fold(0, |bits, bit| bits | bit);
        while bits != 0 {
            let index = offset + bits.trailing_zeros() as usize;
            (kept[count % CHUNK], kept_rows[count % CHUNK]) = (index as u8, rows[index]);
            (count, bits) = (count + 1, bits & (bits - 1));
        }
    }
    let kept_answers = kept[..count].iter().map(|&index| &answers[index as usize]);
    add_outer(first.fill(&kept_rows[..count], buffer), kept_answers, table);
}

impl<S: PairSweep> Sum for Pairs<S> {
    fn totals(&self, batch: &Batch) -> Vec<Lanes> {
        if batch.layout == Layout::Diagonal {
            let total =
                |points| self.0.total_upwards(&batch.weights(points)) * self.either_order()[0];
            return batch.tiles.iter().map(|tile| total(&tile.slots[0])).collect();
        }
        if let Some(comparison) = self.0.comparison() {
            return comparison.crossed_totals(batch);
        }
        let mut totals = batch.zero_blocks();
        let mut done = 0;
        for tiles in batch.tiles.chunk_by(|a, b| a.slots[1] == b.slots[1]) {
            let firsts: Vec<_> = tiles.iter().map(|tile| batch.weights(&tile.slots[0])).collect();
            let totals = &mut totals[done * LANES..][..tiles.len() * LANES];
            self.add_crossed_totals(&firsts, &batch.weights(&tiles[0].slots[1]), totals);
            done += tiles.len();
        }
        totals
    }

    fn add_partials(&self, batch: &Batch, scales: &[Lanes], out: &mut Partials) {
        for ((tile, &scale), out) in batch.tiles.iter().zip(scales).zip(out) {
            self.0.sweep_at(
                0..out[0].len(),
                &batch.weights(&tile.slots[0]),
                self.either_order(),
                &mut |rows, _, answers| add_at(&mut out[0], 0, rows, answers, scale),
            );
        }
    }

    fn crossed_partials(
        &self,
        batch: &Batch,
        slot: usize,
        other: &Group,
        held: Range<usize>,
    ) -> Option<Vec<Lanes>> {
        let mut out = vec![Lanes::ZERO; held.len()];
        let (weights, factors) = (batch.weights(other), self.0.factors()[slot]);
        self.0.sweep_at(held.clone(), &weights, factors, &mut |rows, _, answers| {
            add_at(&mut out, held.start, rows, answers, Lanes::ONE)
        });
        Some(out)
    }

    fn comparison(&self) -> Option<Comparison> {
        self.0.comparison()
    }

    fn fixed_mean(&self, batch: &Batch) -> Option<f64> {
        self.0.fixed_mean(&batch.frame)
    }

    fn sorted_columns(&self) -> Vec<usize> {
        self.0.sorted_columns()
    }
}
