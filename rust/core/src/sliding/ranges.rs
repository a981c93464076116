//! Which rows each of a run of windows holds.

use std::ops::Range;

use crate::parallel;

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

    /// The start and the end of some windows, counted from the row `origin`.
    pub(super) fn local(&self, windows: Range<usize>, origin: u32) -> Vec<[u32; 2]> {
        let local = |start: u32, end: u32| [start - origin, end - origin];
        match *self {
            Self::Latest(count) => {
                let count = count.min(windows.end) as u32;
                let ends = windows.start as u32 + 1..windows.end as u32 + 1;
                ends.map(|end| local(end.saturating_sub(count), end)).collect()
            }
            Self::Given { starts, ends } => {
                let pairs = starts[windows.clone()].iter().zip(&ends[windows]);
                pairs.map(|(&start, &end)| local(start, end)).collect()
            }
        }
    }
}

/// The starts and the ends of the windows that hold each row, and those less than `span` before
/// it. The times must increase.
pub fn trailing_ranges(times: &[i64], span: u64) -> [Vec<u32>; 2] {
    const PART: usize = 1 << 16;
    let mut starts = parallel::zeros(times.len());
    parallel::map(starts.chunks_mut(PART).zip((0..).step_by(PART)), |(starts, first)| {
        let too_old = |old: i64, row: usize| times[row].abs_diff(old) >= span;
        let mut start = times[..first].partition_point(|&old| too_old(old, first));
        for (out, row) in starts.iter_mut().zip(first..) {
            while start < row && too_old(times[start], row) {
                start += 1;
            }
            *out = start as u32;
        }
    });
    [starts, (1..times.len() as u32 + 1).collect()]
}

/// The starts and the ends of the rows within `reach` of each point, where both z and the points
/// increase. Rows on the very edge count only if the windows are `closed`.
pub fn centred_ranges(z: &[f64], points: &[f64], reach: f64, closed: bool) -> [Vec<u32>; 2] {
    // Rounded as the kernels round, so that both agree on every edge.
    let beyond = |gap: f64| if closed { gap > reach } else { gap >= reach };
    [
        boundaries(z, points, |z, point| !beyond(point - z)),
        boundaries(z, points, |z, point| beyond(z - point)),
    ]
}

/// For each point, the first row that is `found`, which every later row is too.
fn boundaries(z: &[f64], points: &[f64], found: impl Fn(f64, f64) -> bool) -> Vec<u32> {
    let mut row = 0;
    let rows = points.iter().map(|&point| {
        for stride in [64, 1] {
            while z.get(row + stride - 1).is_some_and(|&z| !found(z, point)) {
                row += stride;
            }
        }
        row as u32
    });
    rows.collect()
}
