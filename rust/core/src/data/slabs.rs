//! An order of the rows in which any box of covariates is a few contiguous ranges.
//!
//! The rows are sorted by the first covariate and cut into slabs, each slab is sorted by the
//! second and cut again, and so on. A search skips whole slabs, and bisects the last covariate.

use std::ops::Range;

use super::{Rows, Sorted, gather};
use crate::parallel;

/// Roughly the rows in a cell, were the last covariate cut like the others.
const CELL_LEN: f64 = 16.0;

/// Every so many values of the last covariate make an index that stays in the cache.
pub const INDEX_STEP: usize = 32;

/// The last covariate in the new order, and its index.
#[derive(Clone, Copy)]
pub struct Indexed<'a> {
    pub values: &'a [f64],
    pub index: &'a [f64],
}

impl Indexed<'_> {
    /// The first of some sorted rows whose value isn't `before`.
    fn bisect(self, rows: &Range<usize>, before: impl Fn(f64) -> bool) -> usize {
        let marks = rows.start.div_ceil(INDEX_STEP)..rows.end.div_ceil(INDEX_STEP);
        let mark = marks.start + self.index[marks].partition_point(|&z| before(z));
        let start = rows.start.max(mark.saturating_sub(1) * INDEX_STEP);
        let rest = &self.values[start..rows.end.min(mark * INDEX_STEP)];
        start + rest.iter().filter(|&&z| before(z)).count()
    }
}

pub struct Slab {
    /// The extent along the covariate that the parent was sorted by.
    low: f64,
    high: f64,
    rows: Range<usize>,
    children: Vec<Slab>,
}

impl Slab {
    /// The root, with the rows' new order and the last covariate in that order. Each value of a
    /// `categorical` covariate gets a slab to itself.
    pub fn arrange(columns: &[&[f64]], categorical: &[bool]) -> (Self, Sorted) {
        Self::cut(columns, categorical, Sorted::new(columns[0]), 0)
    }

    /// `sorted` holds this slab's rows in the order of `columns[0]`.
    fn cut(
        columns: &[&[f64]],
        categorical: &[bool],
        mut sorted: Sorted,
        start: usize,
    ) -> (Self, Sorted) {
        let len = sorted.order.len();
        let mut slab = Self { low: 0.0, high: 0.0, rows: start..start + len, children: Vec::new() };
        let Some(next) = columns.get(1) else { return (slab, sorted) };
        let count = (len as f64 / CELL_LEN).powf(1.0 / columns.len() as f64).ceil().max(1.0);
        let target = if categorical[0] { 1 } else { len.div_ceil(count as usize) };
        let parts = parallel::map(cuts(&sorted.values, target), |part| {
            let rows = &sorted.order[part.clone()];
            let mut inner = Sorted::new(&gather(next, rows));
            inner.order.iter_mut().for_each(|position| *position = rows[*position as usize]);
            let (child, inner) =
                Self::cut(&columns[1..], &categorical[1..], inner, start + part.start);
            let (low, high) = (sorted.values[part.start], sorted.values[part.end - 1]);
            (Self { low, high, ..child }, inner)
        });
        sorted.values.clear();
        sorted.order.clear();
        for (child, inner) in parts {
            slab.children.push(child);
            sorted.values.extend(inner.values);
            sorted.order.extend(inner.order);
        }
        (slab, sorted)
    }

    /// Adds every row with |z − centre| ≤ reach in all covariates. With several covariates, rows
    /// just outside come too. Along a covariate with a period, a row's images a period either side
    /// count too. `axes` lists the covariates in the order that they were sorted in.
    pub fn search(
        &self,
        last: Indexed,
        axes: &[usize],
        centre: &[f64],
        reach: &[f64],
        periods: &[f64],
        found: &mut Rows,
    ) {
        let (axis, period) = (axes[0], periods[axes[0]]);
        let shifts = if period > 0.0 { &[period, 0.0, -period][..] } else { &[0.0] };
        let mut searched = 0;
        for &shift in shifts {
            let before = |z: f64| centre[axis] - (z + shift) > reach[axis];
            let not_after = |z: f64| (z + shift) - centre[axis] <= reach[axis];
            if axes.len() == 1 {
                found.push(last.bisect(&self.rows, before)..last.bisect(&self.rows, not_after));
                continue;
            }
            searched = searched.max(self.children.partition_point(|child| before(child.high)));
            for child in self.children[searched..].iter().take_while(|child| not_after(child.low)) {
                child.search(last, &axes[1..], centre, reach, periods, found);
                searched += 1;
            }
        }
    }
}

/// Ranges of about `target` sorted values that split no run of ties. A long run gets a range to itself.
fn cuts(values: &[f64], target: usize) -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    let mut start = 0;
    while start < values.len() {
        let edge = values[(start + target).min(values.len()) - 1];
        let run = values.partition_point(|&z| z < edge)..values.partition_point(|&z| z <= edge);
        let end = if run.start > start && 2 * run.len() > target { run.start } else { run.end };
        let end = end.max(start + 1);
        ranges.push(start..end);
        start = end;
    }
    ranges
}
