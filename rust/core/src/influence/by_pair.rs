//! The influence values of crossed tiles, in which each lane of one slot meets each of the other.
//!
//! A slot's ψ is linear in a few arrays that the whole tile shares: the weight that the other slot
//! has on all the other rows, each term's derivatives, and any monomials of a local polynomial.

use std::array::from_fn;
use std::ops::Range;

use itertools::Itertools;
use multiversion::multiversion;

use super::covariance::Powers;
use super::crossed::{Derivatives, Factors, MOST_DERIVATIVES, Slot, TILE_SUMS, Tiles, by_block};
use super::held::Held;
use super::values::{Scales, Scratch};
use crate::data::{overlap, pieces};
use crate::lanes::{CHUNK, Fused, LANES, Lanes, add_outer, fused};
use crate::parallel;
use crate::plan::Batch;
use crate::windows::Weights;

/// The most parts that the rows are shared out in, and the rows that all the tiles take at a time.
const PARTS: usize = 32;
const PIECE: usize = 4 * CHUNK;

pub struct ByPair<'a> {
    batch: &'a Batch<'a>,
    /// The distinct groups of points, and which of them each tile has in its two slots.
    groups: Vec<Weights<'a>>,
    pairs: Vec<[usize; 2]>,
    held: Vec<Held>,
    /// For each block, the factor of the weight of the other rows, and then that of each term.
    factors: Vec<Vec<Lanes>>,
    /// For each block and slot, minus the local polynomial that fits ψ. Empty for degree 0.
    trends: Vec<[Vec<Lanes>; 2]>,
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
        let held = terms.iter().map(|(term, _)| Held::new(term, batch)).collect();
        let ((groups, pairs), factors) = (batch.distinct_groups(), factors.collect());
        let mut this = Self { batch, groups, pairs, held, factors, trends: Vec::new() };
        let of_tile = |tile| {
            let [first, second] = [0, 1].map(|slot| this.trends(tile, slot));
            first.into_iter().zip(second).map(<[_; 2]>::from).collect_vec()
        };
        this.trends = parallel::map(0..batch.tiles.len(), of_tile).concat();
        this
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
        let (other, others) = (&self.groups[self.pairs[tile][1 - slot]], &mut buffer[..rows.len()]);
        other.fill_others(rows.clone(), theirs, others);
        std::iter::once(&*others)
            .chain(self.held.iter().map(|it| it.at(tile, slot, rows)))
            .collect()
    }

    /// One slot's trend for each block of a tile, from the fits of the arrays that make up ψ.
    fn trends(&self, tile: usize, slot: usize) -> [Vec<Lanes>; LANES] {
        let [own, other] = [slot, 1 - slot].map(|slot| &self.groups[self.pairs[tile][slot]]);
        let n_monomials = own.monomials().len();
        let mut trends = from_fn(|_| vec![Lanes::ZERO; n_monomials]);
        if n_monomials == 0 {
            return trends;
        }
        // For each monomial and array, Σ kernel·monomial·array by the own lane and the other's.
        let mut sums = vec![vec![[Lanes::ZERO; LANES]; 1 + self.held.len()]; n_monomials];
        let Scratch {
            weights: [buffer, _],
            derivatives: [others, _],
            monomials: [weighted, _],
            ..
        } = &mut Scratch::new();
        for rows in self.batch.frame.chunks(own.span()) {
            let theirs = other.fill_or_zeros(rows.clone(), buffer);
            let derivatives = self.derivatives(tile, slot, &rows, theirs, others);
            own.fill_monomials(rows, true, weighted);
            for (weighted, sums) in weighted.iter().zip(&mut sums) {
                for (values, table) in derivatives.iter().zip(sums) {
                    add_outer(weighted, values.iter(), table);
                }
            }
        }
        for (block, lane) in (0..LANES).cartesian_product(0..LANES) {
            let (mine, theirs) = if slot == 0 { (block, lane) } else { (lane, block) };
            let factors = &self.factors[tile * LANES + block];
            let moment = |sums: &Vec<[Lanes; LANES]>| {
                sums.iter().zip(factors).map(|(sum, factor)| sum[mine][theirs] * factor[lane]).sum()
            };
            let fit = own.window(mine).equations.solve(sums.iter().map(moment).collect());
            trends[block].iter_mut().zip(fit).for_each(|(trend, value)| trend[lane] = -value);
        }
        trends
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
        let groups = self.pairs[tile].map(|group| &self.groups[group]);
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
        let (frame, n_terms) = (&self.batch.frame, self.held.len());
        if n_terms > MOST_DERIVATIVES {
            return None;
        }
        let padded =
            |own: &Vec<Lanes>| -> Factors { from_fn(|k| own.get(k).copied().unwrap_or_default()) };
        let tiles = Tiles::new(&self.factors.iter().map(padded).collect_vec(), n_terms, higher);
        let part_len = frame.len().div_ceil(PARTS * PIECE).max(8) * PIECE;
        let zeros = || vec![Lanes::ZERO; self.pairs.len() * TILE_SUMS];
        let parts = parallel::map(pieces(0..frame.len(), part_len), |part| {
            let (mut sums, mut buffers) = (zeros(), vec![Vec::new(); self.groups.len()]);
            for piece in pieces(part, PIECE).take_while(|_| frame.monitor.running()) {
                let inside = |rows| overlap(&rows, &piece);
                let slots = self.groups.iter().zip(&mut buffers).map(|(group, buffer)| {
                    group.tabulate_into(inside(group.span()), buffer);
                    Slot::new(group, buffer, inside, |row| row)
                });
                let slots = slots.collect_vec();
                for (tile, pair) in self.pairs.iter().enumerate() {
                    let (slots, mut derivatives) =
                        (pair.map(|it| &slots[it]), Derivatives::default());
                    for (slot, k) in (0..2).cartesian_product(0..n_terms) {
                        derivatives[slot][k] = self.held[k].at(tile, slot, &slots[slot].range);
                    }
                    tiles.add(tile, slots, derivatives, &mut sums);
                }
            }
            sums
        });
        let mut sums = zeros();
        for part in parts {
            sums.iter_mut().zip(part).for_each(|(sum, part)| *sum += part);
        }
        Some(by_block(&sums))
    }
}

/// Writes φ at a chunk of rows for the block of one lane of the first slot, which has its weight
/// in `window`. The factors are followed by each slot's trend.
#[multiversion(targets("x86_64+avx2+fma"))]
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
