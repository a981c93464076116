//! Compares the rows of many windows at once, for crossed tiles.
//!
//! The sorted column is cut into blocks that fit the cache, and each block is put roughly in the
//! order of the frame. A window's rows are then consecutive, so each group of points is weighed and
//! swept once, and a tile is a product of slices.

use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;
use multiversion::multiversion;

use crate::data::{Ranked, counting_sort, pieces, scatter};
use crate::lanes::{CHUNK, Lanes, prefetch, summarise};
use crate::parallel;
use crate::plan::Batch;
use crate::windows::Weights;

const BLOCK_LEN: usize = 512;

/// A block's rows are ordered by this many leading bits.
const BIN_BITS: u32 = 8;

/// The most parts that the blocks are shared out in.
const PARTS: usize = 32;

pub struct Blocks<'a> {
    batch: &'a Batch<'a>,
    ranked: Arc<Ranked>,
    /// The distinct groups of points, and which of them each tile has in its two slots.
    pub groups: Vec<Weights<'a>>,
    pub slots: Vec<[usize; 2]>,
    blocks: Vec<Block>,
}

/// Consecutive positions in the sorted column: whole runs of ties, or part of one run.
pub struct Block {
    positions: Range<usize>,
    /// The rows by bin, the place among them of each position, and where each bin starts.
    pub rows: Vec<u32>,
    places: Vec<u32>,
    starts: Vec<u32>,
    shift: u32,
}

/// For each group, a weight for each block.
pub type ByBlock = Vec<Vec<Lanes>>;

/// A group of points within a block.
#[derive(Default)]
pub struct Sweep {
    /// The places outside which the weights are zero, and the weights there.
    pub range: Range<usize>,
    pub weights: Vec<Lanes>,
    /// For every place, the weight of the lower rows, and of the higher.
    pub passed: [Vec<Lanes>; 2],
}

impl Block {
    fn new(ranked: &Ranked, positions: Range<usize>) -> Self {
        let shift = ranked.order.len().next_power_of_two().ilog2().saturating_sub(BIN_BITS);
        let rows = &ranked.order[positions.clone()];
        let mut places = rows.iter().map(|row| row >> shift).collect_vec();
        let starts = counting_sort(&mut places, 1 << BIN_BITS);
        let rows = scatter(rows, &places);
        Self { positions, rows, places, starts, shift }
    }

    /// The places of a range of the frame's rows, and of a few around them.
    pub fn places_of(&self, rows: Range<usize>) -> Range<usize> {
        if rows.is_empty() {
            return 0..0;
        }
        let bins = [rows.start >> self.shift, ((rows.end - 1) >> self.shift) + 1];
        self.starts[bins[0]] as usize..self.starts[bins[1]] as usize
    }

    /// Starts to load the first covariate of all the rows, so that the cache misses overlap.
    fn prefetch(&self, batch: &Batch) {
        let z = &batch.frame.z[0][..];
        self.rows.iter().for_each(|&row| prefetch(&z[row as usize]));
    }

    fn weigh(&self, group: &Weights, sweep: &mut Sweep) {
        sweep.range = self.places_of(group.span());
        sweep.weights.resize(sweep.range.len(), Lanes::ZERO);
        let rows = self.rows[sweep.range.clone()].chunks(CHUNK);
        for (rows, out) in rows.zip(sweep.weights.chunks_mut(CHUNK)) {
            group.fill(rows, out);
        }
    }
}

impl<'a> Blocks<'a> {
    pub fn new(batch: &'a Batch<'a>, column: usize) -> Self {
        let ranked = batch.frame.ranked(column);
        let (groups, slots) = batch.distinct_groups();
        let stretches = stretches(&ranked);
        let positions = stretches.iter().flat_map(|stretch| pieces(stretch.clone(), BLOCK_LEN));
        let blocks = batch.frame.monitor.map(positions, |positions| Block::new(&ranked, positions));
        Self { batch, ranked, groups, slots, blocks }
    }

    /// From each block's weight, that of the blocks wholly lower (side 0) or wholly higher (1).
    pub fn beyond(&self, totals: &ByBlock, side: usize) -> ByBlock {
        let of_group = |totals: &Vec<Lanes>| {
            let mut beyond = totals.clone();
            let (mut passed, mut before, mut last) = (Lanes::ZERO, Lanes::ZERO, None);
            for step in 0..totals.len() {
                let block = if side == 0 { step } else { totals.len() - 1 - step };
                let value = self.ranked.ties().map(|ties| ties[self.blocks[block].positions.start]);
                if value.is_none() || std::mem::replace(&mut last, value) != value {
                    before = passed;
                }
                beyond[block] = before;
                passed += totals[block];
            }
            beyond
        };
        totals.iter().map(of_group).collect()
    }

    /// Adds up, over the blocks, the `len` sums that `add` makes of each group's sweep, and gives
    /// each block's weight too. `wanted` says for each slot whether it needs the lower weight, and
    /// the higher. Without the weight `beyond`, those count only the block's own rows.
    pub fn sum(
        &self,
        wanted: [[bool; 2]; 2],
        beyond: Option<&[ByBlock; 2]>,
        len: usize,
        add: impl Fn(&Block, &[Sweep], &mut [Lanes]) + Sync,
    ) -> (Vec<Lanes>, ByBlock) {
        let mut sides = vec![[false; 2]; self.groups.len()];
        for (slots, slot, side) in itertools::iproduct!(&self.slots, 0..2, 0..2) {
            sides[slots[slot]][side] |= wanted[slot][side];
        }
        let part_len = self.blocks.len().div_ceil(PARTS).max(8);
        let parts = parallel::map(pieces(0..self.blocks.len(), part_len), |part| {
            let (mut sums, mut totals) = (vec![Lanes::ZERO; len], Vec::new());
            let mut sweeps = self.groups.iter().map(|_| Sweep::default()).collect_vec();
            for index in part.take_while(|_| self.batch.frame.monitor.running()) {
                let block = &self.blocks[index];
                block.prefetch(self.batch);
                let ties = self.ranked.ties().map(|ties| &ties[block.positions.clone()]);
                for (group, sweep) in sweeps.iter_mut().enumerate() {
                    block.weigh(&self.groups[group], sweep);
                    if beyond.is_none() {
                        totals.push(summarise(&sweep.weights).1);
                    }
                    for side in (0..2).filter(|&side| sides[group][side]) {
                        let start = beyond.map_or(&Lanes::ZERO, |all| &all[side][group][index]);
                        pass(&block.places, ties, side, start, sweep);
                    }
                }
                add(block, &sweeps, &mut sums);
            }
            (sums, totals)
        });
        let (mut sums, mut totals) = (vec![Lanes::ZERO; len], vec![Vec::new(); self.groups.len()]);
        for (part, of_blocks) in parts {
            sums.iter_mut().zip(part).for_each(|(sum, part)| *sum += part);
            for (group, total) in (0..totals.len()).cycle().zip(of_blocks) {
                totals[group].push(total);
            }
        }
        (sums, totals)
    }
}

/// Ranges of positions that split no run of ties. Only a single run is longer than a block.
fn stretches(ranked: &Ranked) -> Vec<Range<usize>> {
    let (mut stretches, mut start, len) = (Vec::new(), 0, ranked.order.len());
    while start < len {
        let mut end = len.min(start + BLOCK_LEN);
        if let Some(ties) = ranked.ties().filter(|_| end < len) {
            let edge = ties[end];
            let is_one_run = ties[start] == edge;
            end = ties.partition_point(|&y| if is_one_run { y <= edge } else { y < edge });
        }
        stretches.push(start..end);
        start = end;
    }
    stretches
}

/// Fills in the lower weight for side 0, and the higher for side 1.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn pass(places: &[u32], ties: Option<&[f64]>, side: usize, beyond: &Lanes, sweep: &mut Sweep) {
    let Sweep { range, weights, passed } = sweep;
    passed[side].resize(places.len(), Lanes::ZERO);
    // The places outside the range all read this zero, which spares a random branch.
    weights.push(Lanes::ZERO);
    let (out, first, padded) = (&mut passed[side][..], range.start, &weights[..]);
    let (mut running, mut before, mut value) = (*beyond, *beyond, f64::NAN);
    for step in 0..places.len() {
        let position = if side == 0 { step } else { places.len() - 1 - step };
        if ties.is_none_or(|ties| std::mem::replace(&mut value, ties[position]) != value) {
            before = running;
        }
        let place = places[position] as usize;
        out[place] = before;
        running += padded[place.wrapping_sub(first).min(padded.len() - 1)];
    }
    weights.pop();
}
