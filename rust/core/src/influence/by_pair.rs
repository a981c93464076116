//! The influence values of crossed tiles, in which each lane of one slot meets each of the other.
//!
//! A slot's ψ is linear in a few arrays that the whole tile shares: the weight that the other slot
//! has on all the other rows, each term's derivatives, and any monomials of a local polynomial.

use std::ops::Range;

use itertools::Itertools;
use multiversion::multiversion;

use super::crossed::{
    Derivatives, Factors, MOST_DERIVATIVES, MOST_MONOMIALS, Slot, TILE_SUMS, TRENDS, Tiles,
    by_block,
};
use super::linearisation::Scales;
use super::powers::Powers;
use super::scratch::Scratch;
use super::shared::SharedDerivatives;
use crate::data::{overlap, pieces};
use crate::lanes::{CHUNK, Fused, LANES, Lanes, add_outer, fused};
use crate::parallel;
use crate::plan::Batch;
use crate::windows::Weights;

/// The most parts that the rows are shared out in.
pub const PARTS: usize = 32;

pub struct ByPair<'a> {
    pub batch: &'a Batch<'a>,
    /// The distinct groups of points, and which of them each tile has in its two slots.
    pub groups: Vec<Weights<'a>>,
    pub tiles: Vec<[usize; 2]>,
    /// Each term's derivatives.
    pub terms: Vec<SharedDerivatives>,
    /// For each block, the factor of the weight of the other rows, and then that of each term.
    pub factors: Vec<Vec<Lanes>>,
    /// For each block and slot, minus the local polynomial that fits ψ. Empty for degree 0.
    pub trends: Vec<[Vec<Lanes>; 2]>,
}

/// What one slot's part in φ is made of, at the rows of a chunk that lie in its span.
struct Arrays<'a> {
    rows: Range<usize>,
    weights: &'a [Lanes],
    derivatives: Vec<&'a [Lanes]>,
    monomials: &'a [[Lanes; CHUNK]],
}

impl<'a> ByPair<'a> {
    pub fn new(batch: &'a Batch<'a>, Scales { terms, mut denominators }: Scales) -> Self {
        let of_others = denominators.pop().unwrap_or_else(|| batch.zero_blocks());
        let scales = || std::iter::once(&of_others).chain(terms.iter().map(|term| &term.1));
        let factors = (0..of_others.len()).map(|block| scales().map(|all| all[block]).collect());
        let derivatives =
            terms.iter().map(|(term, _)| SharedDerivatives::new(term, batch)).collect();
        let ((groups, tiles), factors) = (batch.distinct_groups(), factors.collect());
        let mut this =
            Self { batch, groups, tiles, terms: derivatives, factors, trends: Vec::new() };
        this.trends = this.fit_trends();
        this
    }

    /// Adds up, over the chunks of rows, the `len` sums that `add` makes of each tile's slots.
    /// Their monomials are times the kernel if `weighted`.
    fn sum(
        &self,
        len: usize,
        weighted: bool,
        add: impl Fn(usize, [&Slot; 2], &mut [Lanes]) + Sync,
    ) -> Vec<Lanes> {
        let frame = &self.batch.frame;
        let part_len = frame.len().div_ceil(PARTS * CHUNK).max(32) * CHUNK;
        let parts = parallel::map(pieces(0..frame.len(), part_len), |part| {
            let mut sums = vec![Lanes::ZERO; len];
            let mut buffers = vec![(Vec::new(), Vec::new()); self.groups.len()];
            for chunk in frame.chunks(part) {
                let inside = |rows| overlap(&rows, &chunk);
                let slots = self.groups.iter().zip(&mut buffers).map(|(group, buffers)| {
                    let (rows, (weights, monomials)) = (inside(group.span()), buffers);
                    group.tabulate_into(rows.clone(), weights);
                    group.fill_monomials(rows, weighted, monomials);
                    Slot::new(group, weights, monomials, inside, |row| row)
                });
                let slots = slots.collect_vec();
                for (tile, groups) in self.tiles.iter().enumerate() {
                    let slots = groups.map(|group| &slots[group]);
                    if slots.iter().any(|slot| !slot.range.is_empty()) {
                        add(tile, slots, &mut sums);
                    }
                }
            }
            sums
        });
        super::total(parts, len)
    }

    /// The weight of the other slot's other rows, and each term's derivatives, at a chunk of rows.
    /// `theirs` has the other slot's weights there.
    fn derivatives<'b>(
        &'b self,
        tile: usize,
        slot: usize,
        rows: &Range<usize>,
        theirs: &[Lanes],
        buffer: &'b mut [Lanes],
    ) -> Vec<&'b [Lanes]> {
        let (other, others) = (&self.groups[self.tiles[tile][1 - slot]], &mut buffer[..rows.len()]);
        other.fill_others(rows.clone(), theirs, others);
        std::iter::once(&*others)
            .chain(self.terms.iter().map(|it| it.at(tile, slot, rows)))
            .collect()
    }

    /// Each trend follows from the fits of the arrays that make up ψ.
    fn fit_trends(&self) -> Vec<[Vec<Lanes>; 2]> {
        let n_monomials = self.groups[0].monomials().len();
        if n_monomials == 0 {
            return vec![Default::default(); self.factors.len()];
        }
        // For each tile, slot, monomial and array, Σ kernel·monomial·array by the own lane and
        // the other's.
        let of_monomial = (1 + self.terms.len()) * LANES;
        let of_slot = n_monomials * of_monomial;
        let sums = self.sum(2 * self.tiles.len() * of_slot, true, |tile, slots, sums| {
            for (slot, own) in slots.iter().enumerate().filter(|(_, own)| !own.range.is_empty()) {
                let sums = sums[(2 * tile + slot) * of_slot..].chunks_mut(of_monomial);
                for (weighted, sums) in own.monomials.iter().zip(sums) {
                    let (of_others, of_terms) = sums.split_at_mut(LANES);
                    slots[1 - slot].add_others(&own.range, weighted, of_others);
                    for (term, table) in self.terms.iter().zip(of_terms.chunks_mut(LANES)) {
                        add_outer(weighted, term.at(tile, slot, &own.range).iter(), table);
                    }
                }
            }
        });
        let trend = |index: usize, slot: usize| {
            let (tile, block) = (index / LANES, index % LANES);
            let sums = &sums[(2 * tile + slot) * of_slot..][..of_slot];
            let mut trend = vec![Lanes::ZERO; n_monomials];
            for lane in 0..LANES {
                let (mine, theirs) = if slot == 0 { (block, lane) } else { (lane, block) };
                let moment = |sums: &[Lanes]| {
                    let parts = sums.chunks(LANES).zip(&self.factors[index]);
                    parts.map(|(sum, factor)| sum[mine][theirs] * factor[lane]).sum()
                };
                let equations = &self.groups[self.tiles[tile][slot]].window(mine).equations;
                let fit = equations.solve(sums.chunks(of_monomial).map(moment).collect());
                trend.iter_mut().zip(fit).for_each(|(trend, value)| trend[lane] = -value);
            }
            trend
        };
        parallel::map(0..self.factors.len(), |index| [0, 1].map(|slot| trend(index, slot)))
    }

    /// Hands `visit` the values at a chunk of rows of each of the given blocks that they touch.
    pub fn visit(
        &self,
        tile: usize,
        blocks: impl Iterator<Item = usize>,
        rows: Range<usize>,
        scratch: &mut Scratch,
        mut visit: impl FnMut(usize, &[Lanes]),
    ) {
        let groups = self.tiles[tile].map(|group| &self.groups[group]);
        let inside = groups.map(|group| overlap(&group.span(), &rows));
        if inside.iter().all(Range::is_empty) {
            return;
        }
        let Scratch { weights: [one, two], derivatives, monomials, values } = scratch;
        let weights = [(groups[0], one), (groups[1], two)]
            .map(|(group, buffer)| group.fill_or_zeros(rows.clone(), buffer));
        let mut arrays = derivatives.iter_mut().zip(monomials).enumerate().map(|(slot, room)| {
            let (own, (others, monomials)) = (inside[slot].clone(), room);
            let part = |slot: usize| &weights[slot][(own.start - rows.start).min(rows.len())..];
            let derivatives = self.derivatives(tile, slot, &own, part(1 - slot), others);
            groups[slot].fill_monomials(own.clone(), false, monomials);
            Arrays { weights: part(slot), derivatives, monomials, rows: own }
        });
        let (Some(first), Some(second)) = (arrays.next(), arrays.next()) else { return };
        for (index, lane) in blocks.enumerate() {
            let (window, block) = (overlap(&groups[0].rows_of(lane), &rows), tile * LANES + lane);
            if window.is_empty() && second.rows.is_empty() {
                continue;
            }
            let (factors, [trend, trend2]) = (&self.factors[block], &self.trends[block]);
            let values = &mut values[..rows.len()];
            find_values(&rows, [&first, &second], lane, &window, [factors, trend, trend2], values);
            visit(index, values);
        }
    }

    /// The powers over the rows for each block, if ψ has few enough parts.
    pub fn powers(&self, higher: bool) -> Option<Vec<Powers>> {
        let (n_terms, n_monomials) = (self.terms.len(), self.trends[0][0].len().saturating_sub(1));
        if n_terms > MOST_DERIVATIVES || n_monomials > MOST_MONOMIALS {
            return None;
        }
        let factors = self.factors.iter().zip(&self.trends).map(|(own, [trend, trend2])| {
            let mut all = Factors::default();
            for (start, part) in [(0, own), (TRENDS[0], trend), (TRENDS[1], trend2)] {
                all[start..][..part.len()].copy_from_slice(part);
            }
            all
        });
        let tiles = Tiles::new(&factors.collect_vec(), n_terms, n_monomials, higher);
        let sums = self.sum(self.tiles.len() * TILE_SUMS, false, |tile, slots, sums| {
            let mut derivatives = Derivatives::default();
            for (slot, k) in (0..2).cartesian_product(0..n_terms) {
                derivatives[slot][k] = self.terms[k].at(tile, slot, &slots[slot].range);
            }
            tiles.add(tile, slots, derivatives, sums);
        });
        Some(by_block(&sums))
    }
}

/// Writes φ at a chunk of rows for the block of one lane of the first slot, which has its weight
/// in `window`. The factors are followed by each slot's trend.
#[multiversion(targets("x86_64+avx512f+fma", "x86_64+avx2+fma"))]
fn find_values(
    rows: &Range<usize>,
    [first, second]: [&Arrays; 2],
    lane: usize,
    window: &Range<usize>,
    [factors, trend, trend2]: [&[Lanes]; 3],
    out: &mut [Lanes],
) {
    // A slot that covers the whole chunk spares a pass to clear it.
    let (is_whole, is_whole2) = (window == rows && second.rows.is_empty(), second.rows == *rows);
    if !is_whole && !is_whole2 {
        out.fill(Lanes::ZERO);
    }
    macro_rules! slot {
        ($first:literal, $arrays:expr, $own:expr, $trend:expr, $adds:expr) => {
            if !$own.is_empty() {
                let out = &mut out[$own.start - rows.start..$own.end - rows.start];
                let (mut at, lane) = ($own.start - $arrays.rows.start, lane % LANES);
                // Four rows at a time share the loads of the factors.
                let (fours, rest) = out.as_chunks_mut();
                for out in fours {
                    products::<$first, 4>(
                        $arrays,
                        lane,
                        [factors, $trend],
                        at,
                        $adds,
                        out,
                        fused!(),
                    );
                    at += 4;
                }
                for out in rest.as_chunks_mut().0 {
                    products::<$first, 1>(
                        $arrays,
                        lane,
                        [factors, $trend],
                        at,
                        $adds,
                        out,
                        fused!(),
                    );
                    at += 1;
                }
            }
        };
    }
    slot!(false, second, second.rows, trend2, false);
    slot!(true, first, window, trend, !is_whole);
}

/// Writes or adds w·ψ. Whatever has a lane for each point of the first slot gives only
/// that of the block.
#[inline(always)]
fn products<const FIRST: bool, const N: usize>(
    arrays: &Arrays,
    lane: usize,
    [factors, trend]: [&[Lanes]; 2],
    at: usize,
    adds: bool,
    out: &mut [Lanes; N],
    fused: Fused,
) {
    let mut psi = [Lanes::ZERO; N];
    for (values, &factor) in arrays.derivatives.iter().zip(factors) {
        for (psi, value) in psi.iter_mut().zip(&values[at..][..N]) {
            *psi = fused.mul_add(factor, if FIRST { *value } else { value[lane].into() }, *psi);
        }
    }
    for (values, &factor) in arrays.monomials.iter().zip(trend) {
        for (psi, value) in psi.iter_mut().zip(&values[at..][..N]) {
            *psi = fused.mul_add(factor, if FIRST { value[lane].into() } else { *value }, *psi);
        }
    }
    for ((out, psi), weight) in out.iter_mut().zip(psi).zip(&arrays.weights[at..][..N]) {
        let weight = if FIRST { weight[lane].into() } else { *weight };
        *out = if adds { fused.mul_add(psi, weight, *out) } else { psi * weight };
    }
}
