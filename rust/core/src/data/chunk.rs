//! A few rows of a frame, handled together.

use std::ops::Range;

use crate::lanes::CHUNK;

/// At most [`CHUNK`] rows of a frame.
#[derive(Clone, Copy)]
pub enum Chunk<'a> {
    /// Consecutive rows: the first, and their number.
    Run(usize, usize),
    Scattered(&'a [u32]),
}

impl Chunk<'_> {
    pub fn len(self) -> usize {
        match self {
            Self::Run(_, len) => len,
            Self::Scattered(rows) => rows.len(),
        }
    }

    /// The values of a column at these rows. Only scattered rows pay for setting up the buffer.
    #[inline(always)]
    pub fn of<'b>(self, column: &'b [f64], buffer: &'b mut Option<[f64; CHUNK]>) -> &'b [f64] {
        match self {
            Self::Run(first, len) => &column[first..][..len],
            Self::Scattered(_) => self.copy(column, buffer.get_or_insert([0.0; CHUNK])),
        }
    }

    /// The same, always in the buffer.
    #[inline(always)]
    pub fn copy<'b, T: Copy>(self, column: &[T], buffer: &'b mut [T]) -> &'b mut [T] {
        let out = &mut buffer[..self.len()];
        match self {
            Self::Run(first, len) => out.copy_from_slice(&column[first..][..len]),
            // A bare loop of loads keeps many cache misses in flight.
            Self::Scattered(rows) => {
                out.iter_mut().zip(rows).for_each(|(value, &row)| *value = column[row as usize])
            }
        }
        out
    }
}

impl From<Range<usize>> for Chunk<'_> {
    fn from(rows: Range<usize>) -> Self {
        Self::Run(rows.start, rows.len())
    }
}

impl<'a> From<&'a [u32]> for Chunk<'a> {
    fn from(rows: &'a [u32]) -> Self {
        Self::Scattered(rows)
    }
}
