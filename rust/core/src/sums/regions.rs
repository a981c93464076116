//! For each row, totals over the other rows in the nine regions of the plane around it.
//!
//! Every total is built by merging and never by subtracting, so it stays exact under any weights.

use std::ops::Add;

use multiversion::multiversion;

use super::{Partials, Sum};
use crate::data::{counting_sort, gather, scatter};
use crate::lanes::{CACHED_BYTES, CHUNK, Lanes, prefetch};
use crate::parallel::Monitor;
use crate::plan::Batch;
use crate::windows::Weights;

/// The large levels of the tree are fetched for a row this far ahead of the one in hand.
const LOOKAHEAD: usize = 3;

/// Where the other rows lie along the first column.
#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Left,
    Level,
    Right,
}

pub const SIDES: [Side; 3] = [Side::Left, Side::Level, Side::Right];

/// The totals on one side, split by the second column.
#[derive(Clone, Copy)]
pub struct Split<T> {
    pub below: T,
    pub equal: T,
    pub above: T,
}

pub trait Total: Copy + Default + Add<Output = Self> {}
impl<T: Copy + Default + Add<Output = T>> Total for T {}

/// The weight of a set of rows, and that of its unordered pairs.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub rows: Lanes,
    pub pairs: Lanes,
}

impl Add for Tally {
    type Output = Self;
    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self {
            rows: self.rows + other.rows,
            pairs: self.pairs + other.pairs + self.rows * other.rows,
        }
    }
}

/// Several plain sums at once.
#[derive(Clone, Copy)]
pub struct Sums<const N: usize>(pub [Lanes; N]);

impl<const N: usize> Default for Sums<N> {
    #[inline(always)]
    fn default() -> Self {
        Self([Lanes::ZERO; N])
    }
}

impl<const N: usize> Add for Sums<N> {
    type Output = Self;
    #[inline(always)]
    fn add(mut self, other: Self) -> Self {
        for i in 0..N {
            self.0[i] += other.0[i];
        }
        self
    }
}

/// The rows of a frame, ordered by the first column and then by the second. Rows are named by
/// their position in this order.
pub struct Plane<'a> {
    monitor: &'a Monitor,
    rows: Vec<u32>,
    /// Where each value of the first column starts, then the number of rows.
    starts: Vec<u32>,
    /// The rank of the second column among its distinct values.
    heights: Vec<u32>,
    n_heights: usize,
    /// Whether both columns are the same one, so that every row lies on a rising line.
    rising: bool,
    pub weights: Vec<Lanes>,
}

impl<'a> Plane<'a> {
    fn new(weights: &Weights<'a>, [a, b]: [usize; 2]) -> Self {
        let (first, second) = (weights.frame.sorted(a), weights.frame.sorted(b));
        let (across, up) = (first.levels(), second.levels());
        let mut places = gather(&across, &second.order);
        let starts = counting_sort(&mut places, first.n_distinct);
        let rows = scatter(&second.order, &places);
        let mut in_order = vec![Lanes::ZERO; rows.len()];
        for (rows, out) in rows.chunks(CHUNK).zip(in_order.chunks_mut(CHUNK)) {
            weights.fill(rows, out);
        }
        Self {
            monitor: weights.frame.monitor,
            heights: gather(&up, &rows),
            rows,
            starts,
            n_heights: second.n_distinct,
            rising: a == b,
            weights: in_order,
        }
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    #[inline(always)]
    pub fn tally(&self, position: usize) -> Tally {
        Tally { rows: self.weights[position], pairs: Lanes::ZERO }
    }

    /// Calls `visit` for each row with the totals of `item` over the other rows on one side of it.
    /// A row with no other row level with it may be skipped for that side. O(m log m).
    pub fn scan<T: Total>(
        &self,
        side: Side,
        item: impl Fn(usize) -> T,
        visit: impl FnMut(usize, Split<T>),
    ) {
        if side == Side::Level {
            scan_level(self, item, visit)
        } else {
            scan_side(self, side, item, visit)
        }
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn scan_side<T: Total, I: Fn(usize) -> T, V: FnMut(usize, Split<T>)>(
    plane: &Plane,
    side: Side,
    item: I,
    mut visit: V,
) {
    // A four-way tree over the heights, one vector of siblings for each level, leaves first.
    let mut levels: Vec<Vec<[T; 4]>> = Vec::new();
    let mut width = if plane.rising { 1 } else { plane.n_heights };
    while levels.is_empty() || width > 1 {
        width = width.div_ceil(4);
        levels.push(vec![[T::default(); 4]; width]);
    }
    // On a rising line, all the rows passed are on one side in height too.
    let (asked_at, told_at) = if side == Side::Left { (1, 0) } else { (0, 1) };
    let height = |position: usize, fixed| {
        if plane.rising { fixed } else { plane.heights[position] as usize }
    };
    let n_runs = plane.starts.len() - 1;
    for step in (0..n_runs).take_while(|_| plane.monitor.running()) {
        let run = if side == Side::Left { step } else { n_runs - 1 - step };
        let run = plane.starts[run] as usize..plane.starts[run + 1] as usize;
        for position in run.clone() {
            let ahead = if side == Side::Left {
                position + LOOKAHEAD
            } else {
                position.wrapping_sub(LOOKAHEAD)
            };
            if let Some(&height) = plane.heights.get(ahead).filter(|_| !plane.rising) {
                let large =
                    levels.iter().take_while(|level| size_of_val(&level[..]) > CACHED_BYTES);
                large
                    .zip(1..)
                    .for_each(|(level, depth)| prefetch(&level[height as usize >> (2 * depth)]));
            }
            let mut key = height(position, asked_at);
            let equal = levels[0][key / 4][key % 4];
            let mut above_and_below = [T::default(); 2];
            for level in &levels {
                let (siblings, digit) = (&level[key / 4], key % 4);
                let twin = &mut above_and_below[digit & 1];
                *twin = *twin + siblings[digit ^ 1];
                let cousins = &mut above_and_below[digit >> 1];
                *cousins = *cousins + (siblings[digit ^ 2] + siblings[digit ^ 3]);
                key /= 4;
            }
            visit(position, Split { below: above_and_below[1], equal, above: above_and_below[0] });
        }
        for position in run {
            let (mut key, item) = (height(position, told_at), item(position));
            for level in &mut levels {
                let node = &mut level[key / 4][key % 4];
                *node = *node + item;
                key /= 4;
            }
        }
    }
}

/// Rows level with each other are in order of height, so running totals from both ends suffice.
#[multiversion(targets("x86_64+avx2"))]
fn scan_level<T: Total, I: Fn(usize) -> T, V: FnMut(usize, Split<T>)>(
    plane: &Plane,
    item: I,
    mut visit: V,
) {
    let mut later = Vec::new();
    let runs = plane.starts.windows(2).map(|ends| ends[0] as usize..ends[1] as usize);
    for run in runs.filter(|run| run.len() > 1).take_while(|_| plane.monitor.running()) {
        let (mut beyond, mut equal) = (T::default(), T::default());
        for position in run.clone().rev() {
            if position + 1 < run.end && plane.heights[position + 1] != plane.heights[position] {
                (beyond, equal) = (beyond + equal, T::default());
            }
            later.push((beyond, equal));
            equal = equal + item(position);
        }
        let (mut below, mut equal) = (T::default(), T::default());
        for (position, (above, equal_later)) in run.clone().zip(later.drain(..).rev()) {
            if position > run.start && plane.heights[position - 1] != plane.heights[position] {
                (below, equal) = (below + equal, T::default());
            }
            visit(position, Split { below, equal: equal + equal_later, above });
            equal = equal + item(position);
        }
    }
}

/// A sum on the diagonal that compares its first argument with each of the others.
pub trait PlaneSum: Send + Sync {
    fn columns(&self) -> [usize; 2];

    fn total(&self, plane: &Plane) -> Lanes;

    /// The derivative by the weight at each position.
    fn partials(&self, plane: &Plane) -> Vec<Lanes>;

    fn fixed_mean(&self, _batch: &Batch) -> Option<f64> {
        None
    }
}

pub struct OnPlane<S>(pub S);

impl<S: PlaneSum> Sum for OnPlane<S> {
    fn totals(&self, batch: &Batch) -> Vec<Lanes> {
        let total = |points| self.0.total(&Plane::new(&batch.weights(points), self.0.columns()));
        batch.tiles.iter().map(|tile| total(&tile.slots[0])).collect()
    }

    fn add_partials(&self, batch: &Batch, scales: &[Lanes], out: &mut Partials) {
        for ((tile, &scale), out) in batch.tiles.iter().zip(scales).zip(out) {
            let plane = Plane::new(&batch.weights(&tile.slots[0]), self.0.columns());
            crate::lanes::add_at(&mut out[0], 0, &plane.rows, &self.0.partials(&plane), scale);
        }
    }

    fn fixed_mean(&self, batch: &Batch) -> Option<f64> {
        self.0.fixed_mean(batch)
    }

    fn sorted_columns(&self) -> Vec<usize> {
        self.0.columns().to_vec()
    }
}
