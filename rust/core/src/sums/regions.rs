//! For each row, totals over the other rows in the nine regions of the plane around it.
//!
//! Every total is built by merging and never by subtracting, so it stays exact under any weights.

use std::ops::Add;

use multiversion::multiversion;

use super::digits::{Phase, phases};
use super::{Partials, Sum};
use crate::data::{counting_sort, gather, scatter};
use crate::lanes::{CHUNK, Lanes, prefetch};
use crate::plan::Batch;
use crate::windows::Weights;

/// A row's data are fetched this many rows ahead of their use.
const LOOKAHEAD: usize = 4;

/// Where the other rows lie along the first column.
#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Left,
    Level,
    Right,
}

impl Side {
    pub const BOTH: [Self; 2] = [Self::Left, Self::Right];

    /// s(a − a′), for a row at a and another on this side of it.
    #[inline(always)]
    pub fn sign(self) -> f64 {
        match self {
            Self::Left => 1.0,
            Self::Level => 0.0,
            Self::Right => -1.0,
        }
    }
}

/// The totals over some of the rows on one side, split by the second column.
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

impl Tally {
    #[inline(always)]
    pub fn of_row(weight: Lanes) -> Self {
        Self { rows: weight, pairs: Lanes::ZERO }
    }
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

/// What a scan adds up around each row, and what it does with the totals.
pub trait Scan {
    /// Kept for each row.
    type State;
    type Total: Total;

    /// What a row adds to the totals of the rows that have it on `side`.
    fn item(state: &Self::State, weight: Lanes, side: Side) -> Self::Total;

    /// Receives each of the other rows once, in several calls.
    fn visit(state: &mut Self::State, weight: Lanes, side: Side, totals: Split<Self::Total>);
}

/// A row's position in the plane's order, and its ranks among each column's distinct values.
#[derive(Clone, Copy, Default)]
struct Point {
    position: u32,
    across: u32,
    height: u32,
}

/// The rows of a frame, ordered by the first column and then by the second.
pub struct Plane<'a> {
    source: &'a Weights<'a>,
    rows: Vec<u32>,
    points: Vec<Point>,
    n_heights: usize,
    /// Whether both columns are the same one. The heights then say nothing more, and are all 0.
    rising: bool,
    pub weights: Vec<Lanes>,
    /// The positions in the order of the second column.
    pub by_height: Vec<u32>,
}

impl<'a> Plane<'a> {
    fn new(weights: &'a Weights<'a>, [a, b]: [usize; 2]) -> Self {
        let (first, second) = (weights.frame.sorted(a), weights.frame.sorted(b));
        let mut places = gather(&first.levels(), &second.order);
        counting_sort(&mut places, first.n_distinct);
        let rows = scatter(&second.order, &places);
        let heights = if a == b { vec![0; rows.len()] } else { gather(&second.levels(), &rows) };
        let mut across = 0;
        let points = heights.into_iter().enumerate().map(|(i, height)| {
            across += u32::from(i > 0 && first.values[i] != first.values[i - 1]);
            Point { position: i as u32, across, height }
        });
        let mut in_order = vec![Lanes::ZERO; rows.len()];
        for (rows, out) in rows.chunks(CHUNK).zip(in_order.chunks_mut(CHUNK)) {
            weights.fill(rows, out);
        }
        Self {
            source: weights,
            by_height: places,
            points: points.collect(),
            rows,
            n_heights: if a == b { 1 } else { second.n_distinct },
            rising: a == b,
            weights: in_order,
        }
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// A column of y at each position.
    pub fn values(&self, column: usize) -> Vec<f64> {
        gather(&self.source.frame.y(column), &self.rows)
    }

    pub fn anchor_values(&self, column: usize) -> Lanes {
        self.source.anchor_values(column)
    }

    /// Shows each row the totals over all the others. O(m log m).
    pub fn scan<S: Scan>(&self, states: &mut [S::State]) {
        self.scan_sides::<S>(states, &Side::BOTH);
        scan_level::<S>(self, states);
    }

    /// The same for just the rows to its left, or to its right, or both.
    pub fn scan_sides<S: Scan>(&self, states: &mut [S::State], sides: &[Side]) {
        let heights: Vec<u32> = self.points.iter().map(|point| point.height).collect();
        for phase in phases(self.n_heights) {
            let grouped = phase.group(&heights, self.n_heights);
            let grouped = grouped.map(|(places, groups)| (scatter(&self.points, &places), groups));
            let groups = match &grouped {
                Some((points, groups)) => {
                    groups.iter().map(|group| &points[group.clone()]).collect()
                }
                None => vec![&self.points[..]],
            };
            for points in groups {
                let runs = || points.chunk_by(|a, b| a.across == b.across);
                if sides.contains(&Side::Left) {
                    scan_side::<S, _>(self, phase, Side::Left, points, runs(), states);
                }
                if sides.contains(&Side::Right) {
                    scan_side::<S, _>(self, phase, Side::Right, points, runs().rev(), states);
                }
            }
        }
    }
}

/// Takes the `runs` of `points` that are level with each other, in order, through a tree.
#[multiversion(targets("x86_64+avx2"))]
fn scan_side<'a, S: Scan, R: Iterator<Item = &'a [Point]>>(
    plane: &Plane,
    phase: Phase,
    side: Side,
    points: &[Point],
    runs: R,
    states: &mut [S::State],
) {
    let zero = S::Total::default();
    let mut tree = vec![[zero; 4]; phase.tree_len()];
    let mut ahead = LOOKAHEAD;
    for run in runs.take_while(|_| plane.source.frame.monitor.running()) {
        for point in run {
            let index =
                if side == Side::Left { ahead } else { points.len().wrapping_sub(ahead + 1) };
            if let Some(next) = points.get(index) {
                prefetch(&states[next.position as usize]);
                prefetch(&plane.weights[next.position as usize]);
            }
            ahead += 1;
            let (mut above_and_below, mut leaf) = ([zero; 2], &zero);
            for (node, digit) in phase.descend(point.height) {
                let siblings = &tree[node];
                let twin = &mut above_and_below[digit & 1];
                *twin = *twin + siblings[digit ^ 1];
                let cousins = &mut above_and_below[digit >> 1];
                *cousins = *cousins + (siblings[digit ^ 2] + siblings[digit ^ 3]);
                leaf = &siblings[digit];
            }
            let [above, below] = above_and_below;
            let totals = match (plane.rising, side) {
                (true, Side::Left) => Split { below: *leaf, equal: zero, above },
                (true, _) => Split { below, equal: zero, above: *leaf },
                _ => Split { below, equal: if phase.is_last() { *leaf } else { zero }, above },
            };
            let position = point.position as usize;
            S::visit(&mut states[position], plane.weights[position], side, totals);
        }
        for point in run {
            let position = point.position as usize;
            let item = S::item(&states[position], plane.weights[position], side);
            for (node, digit) in phase.descend(point.height) {
                tree[node][digit] = tree[node][digit] + item;
            }
        }
    }
}

/// Rows level with each other are in order of height, so running totals from both ends suffice.
#[multiversion(targets("x86_64+avx2"))]
fn scan_level<S: Scan>(plane: &Plane, states: &mut [S::State]) {
    let (zero, mut later) = (S::Total::default(), Vec::new());
    let runs = plane.points.chunk_by(|a, b| a.across == b.across).filter(|run| run.len() > 1);
    for run in runs.take_while(|_| plane.source.frame.monitor.running()) {
        let mut above = zero;
        for same in run.chunk_by(|a, b| a.height == b.height).rev() {
            let mut equal = zero;
            for position in same.iter().rev().map(|point| point.position as usize) {
                later.push((above, equal));
                equal = equal + S::item(&states[position], plane.weights[position], Side::Level);
            }
            above = above + equal;
        }
        let mut below = zero;
        for same in run.chunk_by(|a, b| a.height == b.height) {
            let mut equal = zero;
            for position in same.iter().map(|point| point.position as usize) {
                let (above, equal_later) = later.pop().unwrap_or_default();
                let (state, weight) = (&mut states[position], plane.weights[position]);
                S::visit(
                    state,
                    weight,
                    Side::Level,
                    Split { below, equal: equal + equal_later, above },
                );
                equal = equal + S::item(state, weight, Side::Level);
            }
            below = below + equal;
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
            let weights = batch.weights(&tile.slots[0]);
            let plane = Plane::new(&weights, self.0.columns());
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
