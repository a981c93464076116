//! A few rows of the regressors, as runs of four neighbouring entries, and the loops over them.

use std::ops::{Add, Mul, Range};

use itertools::Itertools;
use multiversion::multiversion;

/// Rows whose runs are held at a time.
pub const CHUNK: usize = 64;
/// Rows that a pair of runs goes through at a time, while its part of a matrix is in the cache.
pub const BATCH: usize = 16 * CHUNK;

#[derive(Clone, Copy, Default)]
#[repr(C, align(32))]
pub struct Four(pub [f64; 4]);

/// For each row, the entries from the column `starts[row]` on. In a `fixed` run that is one column.
#[derive(Clone, Copy)]
pub struct Run {
    pub values: [Four; CHUNK],
    pub starts: [u32; CHUNK],
    pub fixed: bool,
    /// The first column of the run's block, and the one after its last.
    pub block: (u32, u32),
}

impl Run {
    pub const EMPTY: Self =
        Self { values: [Four([0.0; 4]); CHUNK], starts: [0; CHUNK], fixed: false, block: (0, 0) };

    #[inline(always)]
    fn rows(&self) -> impl Iterator<Item = (Four, usize)> {
        self.values.iter().zip(&self.starts).map(|(&values, &start)| (values, start as usize))
    }

    /// Where the run may start, in any row.
    #[inline(always)]
    fn span(&self) -> Range<usize> {
        let (first, end) =
            if self.fixed { (self.starts[0], self.starts[0] + 1) } else { self.block };
        first as usize..end as usize
    }
}

impl Four {
    #[inline(always)]
    pub fn read(values: &[f64], start: usize) -> Self {
        Self(values[start..start + 4].try_into().expect("four values"))
    }

    #[inline(always)]
    pub fn add_to(self, out: &mut [f64], start: usize) {
        let sum = Self::read(out, start) + self;
        out[start..start + 4].copy_from_slice(&sum.0);
    }

    #[inline(always)]
    fn dot(self, Self(b): Self) -> f64 {
        let Self(a) = self;
        (a[0] * b[0] + a[2] * b[2]) + (a[1] * b[1] + a[3] * b[3])
    }
}

impl Add for Four {
    type Output = Self;

    #[inline(always)]
    fn add(self, Self(b): Self) -> Self {
        // SAFETY: this is no instruction. As for `Lanes`, it keeps the vectors within a row.
        unsafe { std::arch::asm!("", options(nomem, nostack, preserves_flags)) };
        let Self(a) = self;
        Self([a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3]])
    }
}

impl Mul<f64> for Four {
    type Output = Self;

    #[inline(always)]
    fn mul(self, by: f64) -> Self {
        let Self(a) = self;
        Self([a[0] * by, a[1] * by, a[2] * by, a[3] * by])
    }
}

/// Adds each row times its value, to four sums for each start. A load that overlaps a recent store
/// in part would wait for it.
#[multiversion(targets("x86_64+avx2"))]
pub fn add_rows(runs: &[Run], values: &[f64], out: &mut [f64]) {
    for run in runs {
        if run.fixed {
            let mut total = Four::default();
            for (&entries, &by) in run.values.iter().zip(values) {
                total = total + entries * by;
            }
            total.add_to(out, 4 * run.starts[0] as usize);
        } else {
            for ((entries, start), &by) in run.rows().zip(values) {
                (entries * by).add_to(out, 4 * start);
            }
        }
    }
}

/// Adds each row times its value, from its own offset on. A row without one is left out.
#[multiversion(targets("x86_64+avx2"))]
pub fn scatter_rows(runs: &[Run], values: &[f64], offsets: &[Option<usize>], out: &mut [f64]) {
    for run in runs {
        for (((entries, start), &by), offset) in run.rows().zip(values).zip(offsets) {
            if let Some(offset) = offset {
                (entries * by).add_to(out, offset + start);
            }
        }
    }
}

/// Adds the weighted outer products of a batch of rows, which has runs for each chunk. Without
/// `right`, each run meets itself at half its weight, and the later ones.
#[multiversion(targets("x86_64+avx2"))]
pub fn add_outer(
    left: &[Vec<Run>],
    right: Option<&[Vec<Run>]>,
    weights: &[f64],
    stride: usize,
    out: &mut [f64],
) {
    let (mut weighted, mut apart) = (vec![Four::default(); weights.len()], Vec::new());
    let others = right.unwrap_or(left);
    for (number, b) in others[0].iter().enumerate() {
        for ((weighted, weights), runs) in
            weighted.chunks_mut(CHUNK).zip(weights.chunks(CHUNK)).zip(others)
        {
            for ((weighted, &values), &by) in
                weighted.iter_mut().zip(&runs[number].values).zip(weights)
            {
                *weighted = values * by;
            }
        }
        for (index, a) in left[0][..right.map_or(number + 1, |_| left[0].len())].iter().enumerate()
        {
            if right.is_none() && index == number {
                weighted.iter_mut().for_each(|values| *values = *values * 0.5);
            }
            let chunks = left.iter().zip(weighted.chunks(CHUNK)).zip(others);
            let chunks = chunks.map(|((a, values), b)| {
                a[index].values.iter().zip(&a[index].starts).zip(values).zip(&b[number].starts)
            });
            let (rows, columns) = (a.span(), b.span());
            let height = rows.len() + 3;
            if a.fixed && b.fixed {
                let mut totals = [Four::default(); 4];
                for chunk in chunks {
                    for (((by, _), &values), _) in chunk {
                        for (total, &by) in totals.iter_mut().zip(&by.0) {
                            *total = *total + values * by;
                        }
                    }
                }
                for (i, total) in totals.into_iter().enumerate() {
                    total.add_to(out, (rows.start + i) * stride + columns.start);
                }
            } else if height * columns.len() <= weights.len() {
                // As in `add_rows`, each start of b has its own sums, if there are few.
                apart.clear();
                apart.resize(height * columns.len(), Four::default());
                let (apart, first) = (&mut apart[..], columns.start * height + rows.start);
                for chunk in chunks {
                    for (((&Four(by), &row), &values), &column) in chunk {
                        let at = column as usize * height + row as usize - first;
                        for (sum, by) in apart[at..at + 4].iter_mut().zip(by) {
                            *sum = *sum + values * by;
                        }
                    }
                }
                for (sums, column) in apart.chunks_exact(height).zip(columns) {
                    for (sum, row) in sums.iter().zip(rows.start..) {
                        sum.add_to(out, row * stride + column);
                    }
                }
            } else {
                for chunk in chunks {
                    for (((by, &row), &values), &column) in chunk {
                        let out = &mut out[row as usize * stride + column as usize..];
                        for (i, &by) in by.0.iter().enumerate() {
                            (values * by).add_to(out, i * stride);
                        }
                    }
                }
            }
        }
    }
}

/// Adds each row's quadratic form in a symmetric matrix, for a batch of rows.
#[multiversion(targets("x86_64+avx2"))]
pub fn add_forms(batch: &[Vec<Run>], matrix: &[f64], stride: usize, out: &mut [f64]) {
    for number in 0..batch[0].len() {
        for (runs, out) in batch.iter().zip(out.chunks_mut(CHUNK)) {
            // Half of the matrix times the row, in the columns of this run.
            let (mut mixed, b) = ([Four::default(); CHUNK], &runs[number]);
            for (index, a) in runs[..=number].iter().enumerate() {
                if index == number {
                    mixed.iter_mut().for_each(|mixed| *mixed = *mixed * 2.0);
                }
                let rows = a.values.iter().zip(&a.starts).zip(&b.starts);
                for (mixed, ((&Four(by), &row), &column)) in mixed[..out.len()].iter_mut().zip(rows)
                {
                    let matrix = &matrix[row as usize * stride + column as usize..];
                    let term = |i: usize| Four::read(matrix, i * stride) * by[i];
                    *mixed = *mixed + ((term(0) + term(1)) + (term(2) + term(3)));
                }
            }
            for ((out, &mixed), &values) in out.iter_mut().zip(&mixed).zip(&b.values) {
                *out += mixed.dot(values);
            }
        }
    }
}

/// A matrix to multiply the regressors by, laid out once for many products.
pub struct Coefficients {
    /// Row-major, with rows of zeros for the runs to reach into.
    padded: Vec<f64>,
    pub n_columns: usize,
    /// For each start of a run, the columns beyond which its four rows hold only zeros.
    spans: Vec<Range<usize>>,
}

impl Coefficients {
    pub fn new(padded: Vec<f64>, m: usize) -> Self {
        let own = padded.chunks_exact(m.max(1)).map(|row| {
            let (first, last) =
                (row.iter().position(|&c| c != 0.0), row.iter().rposition(|&c| c != 0.0));
            (first.unwrap_or(m), last.map_or(0, |last| last + 1))
        });
        let spans = own.tuple_windows().map(|(a, b, c, d)| {
            let (first, end) = (a.0.min(b.0).min(c.0).min(d.0), a.1.max(b.1).max(c.1).max(d.1));
            first.min(end) / 4 * 4..end.next_multiple_of(4).min(m)
        });
        Self { spans: if m > 1 { spans.collect() } else { Vec::new() }, padded, n_columns: m }
    }
}

/// Writes each row times the coefficients, to `out` which is zero.
#[multiversion(targets("x86_64+avx2"))]
pub fn multiply(runs: &[Run], coef: &Coefficients, out: &mut [f64]) {
    let (m, spans, coef) = (coef.n_columns, &coef.spans[..], &coef.padded[..]);
    if m == 1 {
        let mut totals = [Four::default(); CHUNK];
        for run in runs {
            for (total, (Four(a), start)) in totals[..out.len()].iter_mut().zip(run.rows()) {
                let Four(b) = Four::read(coef, start);
                *total = *total + Four([a[0] * b[0], a[1] * b[1], a[2] * b[2], a[3] * b[3]]);
            }
        }
        for (out, Four(a)) in out.iter_mut().zip(&totals) {
            *out = (a[0] + a[2]) + (a[1] + a[3]);
        }
        return;
    }
    for run in runs {
        for ((Four(by), start), out) in run.rows().zip(out.chunks_exact_mut(m)) {
            let (rows, Range { start: mut j, end }) =
                (&coef[start * m..][..4 * m], spans[start].clone());
            let (a, b, c, d) =
                (&rows[..end], &rows[m..][..end], &rows[2 * m..][..end], &rows[3 * m..][..end]);
            while j + 4 <= end {
                let term = |row: &[f64], i: usize| Four::read(row, j) * by[i];
                ((term(a, 0) + term(c, 2)) + (term(b, 1) + term(d, 3))).add_to(out, j);
                j += 4;
            }
            for j in j..end {
                out[j] += (by[0] * a[j] + by[2] * c[j]) + (by[1] * b[j] + by[3] * d[j]);
            }
        }
    }
}

/// Writes the rows, each of `width` entries, to `out` which is zero.
#[multiversion(targets("x86_64+avx2"))]
pub fn expand(runs: &[Run], width: usize, out: &mut [f64]) {
    for run in runs {
        for ((entries, start), out) in run.rows().zip(out.chunks_exact_mut(width)) {
            if start + 4 <= width {
                entries.add_to(out, start);
            } else {
                out[start..].iter_mut().zip(entries.0).for_each(|(out, entry)| *out += entry);
            }
        }
    }
}
