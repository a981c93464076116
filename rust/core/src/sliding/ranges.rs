//! Which rows each of a run of windows holds.

use std::ops::Range;

#[derive(Clone, Copy)]
pub enum Extent<'a> {
    /// A window for each row: that row and those before it, up to this many in all.
    Latest(usize),
    /// Neither the starts nor the ends ever decrease.
    Given { starts: &'a [u32], ends: &'a [u32] },
}

impl Extent<'_> {
    #[inline(always)]
    pub(super) fn rows(&self, window: usize) -> Range<usize> {
        match *self {
            Self::Latest(count) => (window + 1).saturating_sub(count)..window + 1,
            Self::Given { starts, ends } => starts[window] as usize..ends[window] as usize,
        }
    }
}

/// For each of some increasing times, the first row that is less than `span` before it.
pub fn trailing_starts(times: &[i64], span: u64) -> Vec<u32> {
    let mut start = 0;
    let starts = times.iter().enumerate().map(|(row, time)| {
        while start < row && time.abs_diff(times[start]) >= span {
            start += 1;
        }
        start as u32
    });
    starts.collect()
}

/// The starts and the ends of the rows within `reach` of each point, where both z and the points
/// increase. Rows on the very edge count only if the windows are `closed`.
pub fn centred_ranges(z: &[f64], points: &[f64], reach: f64, closed: bool) -> [Vec<u32>; 2] {
    // Rounded as the kernels round, so that both agree on every edge.
    let beyond = |gap: f64| if closed { gap > reach } else { gap >= reach };
    let first_where = |found: &dyn Fn(f64, f64) -> bool| {
        let mut row = 0;
        let rows = points.iter().map(|&point| {
            while row < z.len() && !found(z[row], point) {
                row += 1;
            }
            row as u32
        });
        rows.collect()
    };
    [first_where(&|z, point| !beyond(point - z)), first_where(&|z, point| beyond(z - point))]
}
