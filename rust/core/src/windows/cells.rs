//! Windows by count: disjoint cells of rows that lie near each other along a few axes.

use std::borrow::Cow;

use itertools::Itertools;

use crate::error::{Result, require};
use crate::parallel;

/// A cut lies this many standard deviations above the mean, so that rounding can't decide on
/// which side a tied value at the mean falls.
const NUDGE: f64 = 1e-9;

/// Some rows, with their values on each axis and then their masses.
struct Cell<'a> {
    rows: Cow<'a, [u32]>,
    columns: Vec<Cow<'a, [f64]>>,
}

/// Each row's cell, from 0. Cells are halved at the mean of their widest axis for as long as both
/// parts keep a mass of `least`, so rows with equal values stay together. O(n log cells).
pub fn partition(axes: &[&[f64]], masses: &[f64], least: f64) -> Result<Vec<u32>> {
    require(least > 0.0 && axes.iter().all(|axis| axis.len() == masses.len()), "wrong axes")?;
    let columns = axes.iter().chain([&masses]).map(|&column| column.into()).collect();
    let mut labels = vec![0; masses.len()];
    let cells = Cell { rows: (0..masses.len() as u32).collect(), columns }.leaves(least);
    for (rows, label) in cells.iter().zip(0..) {
        rows.iter().for_each(|&row| labels[row as usize] = label);
    }
    Ok(labels)
}

impl Cell<'_> {
    fn leaves(self, least: f64) -> Vec<Vec<u32>> {
        let Some((axis, cut)) = self.best_cut(least) else { return vec![self.rows.into()] };
        let by = &self.columns[axis];
        let of_halves = |halves: [Cell; 2]| {
            parallel::map(halves, |half| half.leaves(least)).into_iter().flatten().collect()
        };
        // A series comes in the order of its dates, so its rows need not move.
        if by.is_sorted() {
            let middle = by.partition_point(|&value| value <= cut);
            return of_halves([0..middle, middle..by.len()].map(|part| Cell {
                rows: self.rows[part.clone()].into(),
                columns: self.columns.iter().map(|column| column[part.clone()].into()).collect(),
            }));
        }
        let (low_rows, high_rows) = split(&self.rows, by, cut);
        let (low, high) = self.columns.iter().map(|column| split(column, by, cut)).unzip();
        drop(self);
        of_halves([Self { rows: low_rows, columns: low }, Self { rows: high_rows, columns: high }])
    }

    /// An axis, and the greatest value of the lower part on it.
    fn best_cut(&self, least: f64) -> Option<(usize, f64)> {
        let (masses, axes) = self.columns.split_last().expect("there are masses");
        let total = sum(masses, masses, |mass, _| mass);
        if total < 2.0 * least {
            return None;
        }
        let moments = |(axis, values): (usize, &Cow<[f64]>)| {
            let mean = sum(values, masses, |value, mass| value * mass) / total;
            let squares = sum(values, masses, |value, mass| (value - mean) * (value - mean) * mass);
            (axis, mean, (squares / total).sqrt())
        };
        let mut widest = axes.iter().enumerate().map(moments).sorted_by(|a, b| b.2.total_cmp(&a.2));
        widest.find_map(|(axis, mean, deviation)| {
            let (values, cut) = (&axes[axis], mean + NUDGE * deviation);
            let below = sum(values, masses, |value, mass| if value <= cut { mass } else { 0.0 });
            if below.min(total - below) >= least {
                return Some((axis, cut));
            }
            Some((axis, nearest_cut(values, masses, least, total, below < least)?))
        })
    }
}

/// The lowest or the highest cut that leaves `least` on both sides.
fn nearest_cut(values: &[f64], masses: &[f64], least: f64, total: f64, low: bool) -> Option<f64> {
    if values.iter().all(|&value| value == values[0]) {
        return None;
    }
    let mut sorted = values.iter().copied().zip(masses.iter().copied()).collect_vec();
    sorted.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let mut below = 0.0;
    let mut cuts = sorted.chunk_by(|a, b| a.0 == b.0).filter_map(|ties| {
        below += ties.iter().map(|row| row.1).sum::<f64>();
        (below.min(total - below) >= least).then_some(ties[0].0)
    });
    if low { cuts.next() } else { cuts.last() }
}

/// Four running totals let the additions overlap.
#[inline(always)]
fn sum(a: &[f64], b: &[f64], term: impl Fn(f64, f64) -> f64) -> f64 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<4>(), b.as_chunks::<4>());
    let mut totals = [0.0; 4];
    a.iter().zip(b).for_each(|(a, b)| (0..4).for_each(|j| totals[j] += term(a[j], b[j])));
    totals.into_iter().chain(a_rest.iter().zip(b_rest).map(|(&a, &b)| term(a, b))).sum()
}

/// The items up to the cut, and those above it.
fn split<'a, T: Copy + Default>(items: &[T], by: &[f64], cut: f64) -> (Cow<'a, [T]>, Cow<'a, [T]>) {
    let n_low = by.iter().filter(|&&value| value <= cut).count();
    let mut low = vec![T::default(); n_low + 1];
    let mut high = vec![T::default(); items.len() - n_low + 1];
    // Writing to both sides and advancing on one avoids a random branch.
    let mut lows = 0;
    for (seen, (&item, &value)) in items.iter().zip(by).enumerate() {
        (low[lows], high[seen - lows]) = (item, item);
        lows += usize::from(value <= cut);
    }
    low.pop();
    high.pop();
    (low.into(), high.into())
}
