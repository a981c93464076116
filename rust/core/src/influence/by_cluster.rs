//! The powers of the clusters' influence values on crossed tiles.
//!
//! A cluster's total separates into products of one slot's weights and the other's derivatives.
//! So the rows are visited cluster by cluster, and neither their values nor the totals are stored.

use std::ops::Range;

use itertools::Itertools;
use multiversion::multiversion;

use super::by_pair::{ByPair, PARTS};
use super::powers::{Powers, add_powers};
use super::units::Labels;
use crate::data::{counting_sort, overlap, pieces, scatter};
use crate::lanes::{CHUNK, Fused, LANES, Lanes, dot, fused, prefetch};
use crate::parallel;
use crate::windows::{Weights, Window};

/// The rows that all the tiles take at a time.
const PIECE: usize = 4 * CHUNK;

/// In an average cluster. Fewer rows take less time than starting and ending their sums.
const FEWEST_ROWS: usize = 8;

/// A group of points at a piece of the rows, which is cut into runs of one cluster each.
#[derive(Default)]
struct Members {
    span: Range<usize>,
    total: Lanes,
    /// The piece's rows within the span, which increase within a run, and where each run starts.
    rows: Vec<u32>,
    starts: Vec<usize>,
    weights: Vec<Lanes>,
    /// The weight of the other rows.
    others: Vec<Lanes>,
    /// For each monomial and run, Σ weight·monomial.
    moments: Vec<Vec<Lanes>>,
}

impl Members {
    fn gather(&mut self, group: &Weights, runs: &[&[u32]], monomials: &mut Vec<[Lanes; CHUNK]>) {
        (self.span, self.total) = (group.span(), group.collect(Window::total));
        self.rows.clear();
        self.starts.clear();
        for run in runs {
            self.starts.push(self.rows.len());
            self.rows.extend_from_slice(&run[within(run, &self.span)]);
        }
        self.starts.push(self.rows.len());
        self.weights.resize(self.rows.len(), Lanes::ZERO);
        self.others.resize(self.rows.len(), Lanes::ZERO);
        self.moments = vec![vec![Lanes::ZERO; runs.len()]; group.monomials().len()];
        for chunk in pieces(0..self.rows.len(), CHUNK) {
            let rows = &self.rows[chunk.clone()];
            let weights = group.fill(rows, &mut self.weights[chunk.clone()]);
            group.fill_monomials(rows, false, monomials);
            for (values, moments) in monomials.iter().zip(&mut self.moments) {
                for (moment, run) in moments.iter_mut().zip(self.starts.windows(2)) {
                    let part = overlap(&(run[0]..run[1]), &chunk);
                    if !part.is_empty() {
                        let from = part.start - chunk.start;
                        *moment += dot(&weights[from..][..part.len()], &values[from..]);
                    }
                }
            }
        }
        let place_of = |anchor| self.rows.iter().position(|&row| row as usize == anchor);
        group.fill_others_at(place_of, &self.weights, &mut self.others);
    }
}

/// The positions of the increasing rows that lie in a span.
#[inline(always)]
fn within(rows: &[u32], span: &Range<usize>) -> Range<usize> {
    let before = |end| rows.partition_point(|&row| (row as usize) < end);
    before(span.start)..before(span.end)
}

/// The sums of one tile, by block.
#[derive(Clone, Default)]
struct Sums {
    /// The total so far of a cluster that goes on in the next piece.
    open: [Lanes; LANES],
    powers: [Powers; LANES],
}

/// The powers over the clusters for each block of the batch, unless they are too small to gain.
pub fn powers(pairs: &ByPair, clusters: &Labels) -> Option<Vec<Powers>> {
    if clusters.places.len() < FEWEST_ROWS * clusters.ids.len() {
        return None;
    }
    let (frame, mut places) = (&pairs.batch.frame, clusters.places.clone());
    let starts = counting_sort(&mut places, clusters.ids.len());
    let rows = scatter(&(0..places.len() as u32).collect_vec(), &places);
    let next_start = |place| starts.partition_point(|&start| (start as usize) < place);
    let cuts = pieces(0..rows.len(), rows.len().div_ceil(PARTS).max(8 * PIECE));
    let parts = parallel::map(cuts, |cut| {
        let part = starts[next_start(cut.start)] as usize..starts[next_start(cut.end)] as usize;
        let mut sums = vec![Sums::default(); pairs.tiles.len()];
        let mut members = pairs.groups.iter().map(|_| Members::default()).collect_vec();
        let mut monomials = Vec::new();
        for piece in pieces(part, PIECE).take_while(|_| frame.monitor.running()) {
            let bounds = &starts[next_start(piece.start + 1) - 1..=next_start(piece.end)];
            let run = |ends: &[u32]| &rows[overlap(&(ends[0] as usize..ends[1] as usize), &piece)];
            let runs = bounds.windows(2).map(run).collect_vec();
            let n_closed = runs.len() - usize::from(bounds[runs.len()] as usize > piece.end);
            for (members, group) in members.iter_mut().zip(&pairs.groups) {
                members.gather(group, &runs, &mut monomials);
            }
            for (tile, sums) in sums.iter_mut().enumerate() {
                add_runs(pairs, tile, pairs.tiles[tile].map(|it| &members[it]), n_closed, sums);
            }
        }
        sums.iter().flat_map(|sums| sums.powers).flatten().collect_vec()
    });
    Some(super::total(parts, pairs.tiles.len() * LANES * 3).as_chunks().0.to_vec())
}

/// A slot's rows in one run.
struct Run<'a> {
    rows: &'a [u32],
    weights: &'a [Lanes],
    /// Within the span of both slots, the weights and those of the other rows.
    shared: [&'a [Lanes]; 2],
    /// The weight outside it.
    alone: Lanes,
}

impl<'a> Run<'a> {
    #[inline(always)]
    fn new(members: &'a Members, run: usize, shared: &Range<usize>) -> Self {
        let own = members.starts[run]..members.starts[run + 1];
        let (rows, weights) = (&members.rows[own.clone()], &members.weights[own.clone()]);
        let both = if shared.is_empty() { 0..0 } else { within(rows, shared) };
        let mut alone = Lanes::ZERO;
        for part in [&weights[..both.start], &weights[both.end..]] {
            for &weight in part {
                alone += weight;
            }
        }
        Self { rows, weights, shared: [&weights[both.clone()], &members.others[own][both]], alone }
    }

    /// Its weights, and their rows' values in an array that starts at the row `first`.
    #[inline(always)]
    fn with(
        &self,
        values: &'a [Lanes],
        first: usize,
    ) -> impl Iterator<Item = (&'a Lanes, &'a Lanes)> + Clone {
        self.weights.iter().zip(self.rows.iter().map(move |&row| &values[row as usize - first]))
    }
}

/// Adds up each run of a piece. The first `n_closed` end their clusters.
#[multiversion(targets("x86_64+avx512f+fma", "x86_64+avx2+fma"))]
fn add_runs(pairs: &ByPair, tile: usize, slots: [&Members; 2], n_closed: usize, sums: &mut Sums) {
    let ([first, second], total) = (slots, &mut sums.open);
    let factors = &pairs.factors[tile * LANES..][..LANES];
    let derivatives = pairs.terms.iter().map(|held| {
        [0, 1].map(|slot| {
            let Members { span, rows, .. } = slots[slot];
            let values = held.at(tile, slot, span);
            rows.iter().for_each(|&row| prefetch(&values[row as usize - span.start]));
            values
        })
    });
    let (derivatives, shared) = (derivatives.collect_vec(), overlap(&first.span, &second.span));
    for run in 0..first.starts.len() - 1 {
        let (one, two) = (Run::new(first, run, &shared), Run::new(second, run, &shared));
        // Only the first run can have a total from the piece before.
        if run > 0 && one.rows.is_empty() && two.rows.is_empty() {
            continue;
        }
        // Outside the other slot's span, the weight of its other rows is all of it.
        for (block, total) in total.iter_mut().enumerate() {
            let product = second.total * one.alone[block] + two.alone * first.total[block];
            *total = fused!().mul_add(factors[block][0], product, *total);
        }
        if !one.shared[0].is_empty() {
            let rows = one.shared[0].iter().zip(two.shared[1]);
            let rows2 = two.shared[0].iter().zip(one.shared[1]);
            add_products(rows, rows2, factors, 0, total, fused!());
        }
        for (term, [values, values2]) in derivatives.iter().enumerate() {
            let rows = one.with(values, first.span.start);
            let rows2 = two.with(values2, second.span.start);
            add_products(rows, rows2, factors, 1 + term, total, fused!());
        }
        for (index, (moments, moments2)) in first.moments.iter().zip(&second.moments).enumerate() {
            for (block, total) in total.iter_mut().enumerate() {
                let [trend, trend2] = &pairs.trends[tile * LANES + block];
                *total += trend[index] * moments[run][block] + trend2[index] * moments2[run];
            }
        }
        if run < n_closed {
            for (total, powers) in total.iter_mut().zip(&mut sums.powers) {
                add_powers::<true>(std::mem::take(total), powers, fused!());
            }
        }
    }
}

/// Adds one part of ψ, from each slot's rows as their weights and their values of that part.
#[inline(always)]
fn add_products<'a, Rows: Iterator<Item = (&'a Lanes, &'a Lanes)> + Clone>(
    first: Rows,
    second: Rows,
    factors: &[Vec<Lanes>],
    part: usize,
    totals: &mut [Lanes; LANES],
    fused: Fused,
) {
    // The sums of four blocks fit in the registers.
    for start in [0, LANES / 2] {
        let mut sums = [Lanes::ZERO; LANES / 2];
        for (weights, &values) in first.clone() {
            for (block, sum) in sums.iter_mut().enumerate() {
                *sum = fused.mul_add(values, weights[start + block], *sum);
            }
        }
        for (&weights, values) in second.clone() {
            for (block, sum) in sums.iter_mut().enumerate() {
                *sum = fused.mul_add(weights, values[start + block], *sum);
            }
        }
        for (block, sum) in (start..).zip(sums) {
            totals[block] = fused.mul_add(factors[block][part], sum, totals[block]);
        }
    }
}
