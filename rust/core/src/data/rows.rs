//! A set of rows of the sample, held as ranges.

use std::ops::Range;

/// Non-empty ranges in increasing order, with gaps between them.
#[derive(Clone, Debug, Default)]
pub struct Rows(Vec<Range<usize>>);

impl Rows {
    /// Adds a range that starts no earlier than the last one did.
    pub fn push(&mut self, range: Range<usize>) {
        match self.0.last_mut() {
            _ if range.is_empty() => {}
            Some(last) if range.start <= last.end => last.end = last.end.max(range.end),
            _ => self.0.push(range),
        }
    }

    pub fn union<'a>(sets: impl IntoIterator<Item = &'a Rows>) -> Self {
        let mut ranges: Vec<_> = sets.into_iter().flat_map(|set| set.0.iter().cloned()).collect();
        ranges.sort_by_key(|range| range.start);
        ranges.into_iter().collect()
    }

    pub fn ranges(&self) -> &[Range<usize>] {
        &self.0
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> + '_ {
        self.0.iter().cloned().flatten()
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(Range::len).sum()
    }

    pub fn meets(&self, rows: &Range<usize>) -> bool {
        let next = self.0.partition_point(|range| range.end <= rows.start);
        self.0.get(next).is_some_and(|range| range.start < rows.end)
    }

    /// From the first row to the last.
    pub fn hull(&self) -> Range<usize> {
        self.0.first().map_or(0, |range| range.start)..self.0.last().map_or(0, |range| range.end)
    }
}

impl FromIterator<Range<usize>> for Rows {
    fn from_iter<I: IntoIterator<Item = Range<usize>>>(ranges: I) -> Self {
        let mut rows = Self::default();
        ranges.into_iter().for_each(|range| rows.push(range));
        rows
    }
}

/// The part that two ranges share.
pub fn overlap(a: &Range<usize>, b: &Range<usize>) -> Range<usize> {
    let start = a.start.max(b.start);
    start..a.end.min(b.end).max(start)
}

/// Consecutive pieces of `range`, none longer than `len`.
pub fn pieces(range: Range<usize>, len: usize) -> impl Iterator<Item = Range<usize>> {
    let end = range.end;
    range.step_by(len).map(move |start| start..end.min(start + len))
}
