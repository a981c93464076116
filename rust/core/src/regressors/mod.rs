//! Products with a matrix X of regressors that is never stored.
//!
//! Its columns come in blocks, each the row-wise Kronecker product of some [`Factor`]s. A row of
//! splines and indicators has few entries that aren't zero, so a pass costs O(n) however many knots
//! and categories there are.

mod factor;
mod runs;

use std::ops::Range;

pub use factor::{Cubics, Factor, locate};
use multiversion::multiversion;
use ndarray::{Array2, Array3, ArrayView2, s};
pub(crate) use runs::Coefficients;
use runs::{
    BATCH, CHUNK, Four, Run, add_forms, add_outer, add_rows, expand, multiply, scatter_rows,
};

use crate::data::pieces;
use crate::error::{Result, require};
use crate::parallel::{self, Monitor};

/// The most rows in a task, unless there would be too many tasks.
const PART: usize = 1 << 13;
/// A run may reach this far past the last column, with zeros.
const PADDING: usize = 3;
/// The most numbers in the partial results that threads add up.
const MOST_PARTIAL: usize = 1 << 23;

pub struct Regressors<'a> {
    blocks: Vec<Vec<Factor<'a>>>,
    n_rows: usize,
    width: usize,
}

impl<'a> Regressors<'a> {
    pub fn new(blocks: Vec<Vec<Factor<'a>>>, n_rows: usize) -> Result<Self> {
        require(blocks.iter().all(|block| !block.is_empty()), "a block needs a factor")?;
        blocks.iter().flatten().try_for_each(|factor| factor.check(n_rows))?;
        let width = blocks.iter().map(|b| b.iter().map(Factor::width).product::<usize>()).sum();
        require(width < i32::MAX as usize, "too many regressors")?;
        Ok(Self { blocks, n_rows, width })
    }

    pub fn n_rows(&self) -> usize {
        self.n_rows
    }

    pub fn width(&self) -> usize {
        self.width
    }

    /// XᵀWX.
    pub fn gram(&self, weights: &[f64], monitor: &Monitor) -> Result<Array2<f64>> {
        let half = self.add_products(None, weights, monitor)?;
        Ok(&half + &half.t())
    }

    /// XᵀWY.
    pub fn cross(&self, other: &Self, weights: &[f64], monitor: &Monitor) -> Result<Array2<f64>> {
        require(other.n_rows == self.n_rows, "both matrices need the same rows")?;
        self.add_products(Some(other), weights, monitor)
    }

    /// Xᵀv.
    pub fn sums(&self, values: &[f64], monitor: &Monitor) -> Result<Vec<f64>> {
        require(values.len() == self.n_rows, "each row needs a value")?;
        let by_start = self.total(4 * self.width, monitor, |rows, out| {
            self.visit(rows, CHUNK, monitor, |rows, runs| add_rows(&runs[0], &values[rows], out));
        });
        let mut sums = vec![0.0; self.width + PADDING];
        (0..self.width).for_each(|j| Four::read(&by_start, 4 * j).add_to(&mut sums, j));
        sums.truncate(self.width);
        Ok(sums)
    }

    /// Xᵀv over the rows of each label in `wanted`, as (labels, columns).
    pub fn sums_by_label(
        &self,
        values: &[f64],
        labels: &[u32],
        wanted: Range<usize>,
        monitor: &Monitor,
    ) -> Result<Array2<f64>> {
        require([values.len(), labels.len()] == [self.n_rows; 2], "each row needs a label")?;
        let stride = self.width + PADDING;
        let mut sums = Array2::zeros((wanted.len(), stride));
        let out = sums.as_slice_mut().expect("a new array is contiguous");
        let half = wanted.len().div_ceil(2).max(1);
        // Each label has one owner, which adds its rows in their order.
        monitor.map(out.chunks_mut(half * stride).zip(pieces(wanted, half)), |(out, own)| {
            let (mut runs, mut offsets) = (Vec::new(), [None; CHUNK]);
            for rows in pieces(0..self.n_rows, CHUNK).take_while(|_| monitor.running()) {
                for (offset, &label) in offsets.iter_mut().zip(&labels[rows.clone()]) {
                    let label = label as usize;
                    *offset = own.contains(&label).then(|| (label - own.start) * stride);
                }
                if offsets[..rows.len()].iter().any(Option::is_some) {
                    fill(self, rows.clone(), &mut runs);
                    scatter_rows(&runs, &values[rows], &offsets, out);
                }
            }
        });
        Ok(sums.slice_move(s![.., ..self.width]))
    }

    /// XC, for C of shape (columns, m).
    pub fn times(&self, coef: ArrayView2<f64>, monitor: &Monitor) -> Result<Array2<f64>> {
        let (m, coef) = (coef.ncols(), self.coefficients(coef)?);
        let values = self.by_row(m, CHUNK, monitor, |runs, out| multiply(&runs[0], &coef, out));
        Ok(Array2::from_shape_vec((self.n_rows, m), values).expect("whole rows"))
    }

    /// xᵀAx for each row x, with A symmetric.
    pub fn quadratic(&self, matrix: ArrayView2<f64>, monitor: &Monitor) -> Result<Vec<f64>> {
        require(matrix.is_square(), "a quadratic form needs a square matrix")?;
        let stride = self.width + PADDING;
        let matrix = self.padded(matrix, stride)?;
        Ok(self.by_row(1, self.batch_len(), monitor, |batch, out| {
            add_forms(batch, &matrix, stride, out)
        }))
    }

    /// Σ v·a·b and Σ (v·a·b)², for each column a of XC that is `chosen` and each column b.
    ///
    /// They only screen products of columns, so single precision serves, at twice the speed.
    pub fn product_scores(
        &self,
        coef: ArrayView2<f64>,
        chosen: &[usize],
        values: &[f64],
        monitor: &Monitor,
    ) -> Result<Array3<f64>> {
        require(values.len() == self.n_rows, "each row needs a value")?;
        let (k, m, coef) = (chosen.len(), coef.ncols(), self.coefficients(coef)?);
        require(k > 0 && chosen.iter().all(|&j| j < m), "the chosen columns must exist")?;
        let total = self.total(2 * k * m, monitor, |rows, out| {
            let (mut left, mut right, mut chunk) = (Vec::new(), Vec::new(), vec![0.0; CHUNK * m]);
            self.visit(rows, 4 * CHUNK, monitor, |rows, batch| {
                for (runs, values) in batch.iter().zip(values[rows.clone()].chunks(CHUNK)) {
                    let chunk = &mut chunk[..values.len() * m];
                    chunk.fill(0.0);
                    multiply(runs, &coef, chunk);
                    right.extend(chunk.iter().map(|&x| x as f32));
                    for (row, value) in chunk.chunks_exact(m).zip(values) {
                        left.extend(chosen.iter().map(|&j| (row[j] * value) as f32));
                    }
                }
                for (power, out) in out.chunks_mut(k * m).enumerate() {
                    let [a, b] = [(&mut left, k), (&mut right, m)].map(|(x, width)| {
                        if power > 0 {
                            x.iter_mut().for_each(|x| *x *= *x);
                        }
                        ArrayView2::from_shape((rows.len(), width), &*x).expect("whole rows")
                    });
                    let sums = b.t().dot(&a);
                    let sums = sums.as_standard_layout();
                    let sums = sums.as_slice().expect("a standard layout");
                    out.iter_mut().zip(sums).for_each(|(out, &sum)| *out += f64::from(sum));
                }
                left.clear();
                right.clear();
            });
        });
        Ok(Array3::from_shape_vec((2, m, k), total).expect("two matrices"))
    }

    pub(crate) fn coefficients(&self, coef: ArrayView2<f64>) -> Result<Coefficients> {
        Ok(Coefficients::new(self.padded(coef, coef.ncols())?, coef.ncols()))
    }

    /// A few rows of XC, on this thread.
    pub(crate) fn times_at(&self, rows: Range<usize>, coef: &Coefficients) -> Array2<f64> {
        self.few_rows(rows, coef.n_columns, |runs, out| multiply(runs, coef, out))
    }

    /// A few rows of X, on this thread.
    pub(crate) fn dense_at(&self, rows: Range<usize>) -> Array2<f64> {
        self.few_rows(rows, self.width, |runs, out| expand(runs, self.width, out))
    }

    /// `m` numbers for each of the rows, which start at zero.
    fn few_rows(
        &self,
        rows: Range<usize>,
        m: usize,
        add: impl Fn(&[Run], &mut [f64]),
    ) -> Array2<f64> {
        let (mut values, mut runs) = (vec![0.0; rows.len() * m], Vec::new());
        for (chunk, out) in pieces(rows.clone(), CHUNK).zip(values.chunks_mut(CHUNK * m.max(1))) {
            fill(self, chunk, &mut runs);
            add(&runs, out);
        }
        Array2::from_shape_vec((rows.len(), m), values).expect("whole rows")
    }

    /// Without `other`, the half of the Gram matrix that its transpose completes.
    fn add_products(
        &self,
        other: Option<&Self>,
        weights: &[f64],
        monitor: &Monitor,
    ) -> Result<Array2<f64>> {
        require(weights.len() == self.n_rows, "each row needs a weight")?;
        let columns = other.unwrap_or(self).width;
        let shape = (self.width + PADDING, columns + PADDING);
        let total = self.total(shape.0 * shape.1, monitor, |rows, out| {
            let mut right = Vec::new();
            self.visit(rows, self.batch_len(), monitor, |rows, left| {
                other.inspect(|other| other.fill_batch(rows.clone(), &mut right));
                add_outer(left, other.map(|_| &right[..]), &weights[rows], shape.1, out);
            });
        });
        let total = ArrayView2::from_shape(shape, &total).expect("whole rows");
        Ok(total.slice(s![..self.width, ..columns]).to_owned())
    }

    /// A row-major copy with `stride` columns, and rows of zeros for the runs to reach into.
    fn padded(&self, matrix: ArrayView2<f64>, stride: usize) -> Result<Vec<f64>> {
        require(matrix.nrows() == self.width, "a matrix does not match the regressors")?;
        let mut padded = Array2::zeros((self.width + PADDING, stride));
        padded.slice_mut(s![..self.width, ..matrix.ncols()]).assign(&matrix);
        Ok(padded.into_raw_vec_and_offset().0)
    }

    /// Calls `f` for `len` rows at a time, with the runs of each of their chunks.
    fn visit(
        &self,
        rows: Range<usize>,
        len: usize,
        monitor: &Monitor,
        mut f: impl FnMut(Range<usize>, &[Vec<Run>]),
    ) {
        let mut batch = Vec::new();
        for rows in pieces(rows, len).take_while(|_| monitor.running()) {
            self.fill_batch(rows.clone(), &mut batch);
            f(rows, &batch);
        }
    }

    /// A narrow model's matrices stay in the cache anyway, and short batches keep its rows there.
    fn batch_len(&self) -> usize {
        if self.blocks.len() > 4 { BATCH } else { CHUNK }
    }

    fn fill_batch(&self, rows: Range<usize>, batch: &mut Vec<Vec<Run>>) {
        batch.resize(rows.len().div_ceil(CHUNK), Vec::new());
        pieces(rows, CHUNK).zip(batch).for_each(|(rows, runs)| fill(self, rows, runs));
    }

    /// The length of at most so many parts. A power of two of them keeps most pools evenly busy.
    fn part_len(&self, most: usize) -> usize {
        let count = self.n_rows.div_ceil(PART).next_power_of_two().min(most);
        self.n_rows.div_ceil(count).max(1)
    }

    /// Adds up what `add` writes for parts of the rows, in an order that no thread changes.
    pub(crate) fn total(
        &self,
        len: usize,
        monitor: &Monitor,
        add: impl Fn(Range<usize>, &mut [f64]) + Sync + Send,
    ) -> Vec<f64> {
        let part_len = self.part_len((MOST_PARTIAL / len.max(1)).clamp(2, 32));
        let parts = monitor.map(pieces(0..self.n_rows, part_len), |rows| {
            let mut part = vec![0.0; len];
            add(rows, &mut part);
            part
        });
        let sum = |mut total: Vec<f64>, part: Vec<f64>| {
            total.iter_mut().zip(part).for_each(|(total, part)| *total += part);
            total
        };
        parts.into_iter().reduce(sum).unwrap_or_else(|| vec![0.0; len])
    }

    /// `m` numbers for each row, which start at zero.
    fn by_row(
        &self,
        m: usize,
        len: usize,
        monitor: &Monitor,
        add: impl Fn(&[Vec<Run>], &mut [f64]) + Sync + Send,
    ) -> Vec<f64> {
        let (mut values, part_len) = (parallel::zeros(self.n_rows * m), self.part_len(usize::MAX));
        let parts = values.chunks_mut(part_len * m.max(1)).zip(pieces(0..self.n_rows, part_len));
        monitor.map(parts, |(out, part)| {
            let first = part.start;
            self.visit(part, len, monitor, |rows, runs| {
                add(runs, &mut out[(rows.start - first) * m..(rows.end - first) * m]);
            });
        });
        values
    }
}

/// Replaces `runs` with those of some rows.
#[multiversion(targets("x86_64+avx2"))]
fn fill(regressors: &Regressors, rows: Range<usize>, runs: &mut Vec<Run>) {
    let (mut used, mut offset, mut spare) = (0, 0, 0);
    for block in &regressors.blocks {
        let (last, others) = block.split_last().expect("a block has a factor");
        let (mut count, mut width) = (last.n_entries().div_ceil(4), last.width() as u32);
        let end = used + count * others.iter().map(Factor::n_entries).product::<usize>();
        if runs.len() < end {
            runs.resize(end, Run::EMPTY);
        }
        let (earlier, runs) = runs[..end].split_at_mut(used);
        for (number, run) in runs[..count].iter_mut().enumerate() {
            last.fill(number, rows.clone(), offset, run);
        }
        for factor in others.iter().rev() {
            let mut outer = Run::EMPTY;
            // The first entry goes last, since its products replace their sources.
            for entry in (0..factor.n_entries()).rev() {
                if entry % 4 == 3 || entry + 1 == factor.n_entries() {
                    factor.fill(entry / 4, rows.clone(), 0, &mut outer);
                }
                for source in 0..count {
                    let target = entry * count + source;
                    runs.copy_within(source..=source, target);
                    let run = &mut runs[target];
                    for (values, by) in run.values.iter_mut().zip(&outer.values) {
                        *values = *values * by.0[entry % 4];
                    }
                    for (start, by) in run.starts.iter_mut().zip(&outer.starts[..rows.len()]) {
                        *start += (by + entry as u32 % 4) * width;
                    }
                    run.fixed &= outer.fixed;
                }
            }
            (count, width) = (count * factor.n_entries(), width * factor.width() as u32);
        }
        runs.iter_mut().for_each(|run| run.block = (offset, offset + width));
        // A lone column, such as a product of two lines, takes a spare place in the run before it.
        match earlier.last_mut() {
            Some(last) if width == 1 && runs[0].fixed && last.fixed && spare > 0 => {
                for (values, own) in last.values.iter_mut().zip(&runs[0].values) {
                    values.0[4 - spare] = own.0[0];
                }
                spare -= 1;
            }
            _ => (used, spare) = (end, 3 - (last.n_entries() - 1) % 4),
        }
        offset += width;
    }
    runs.truncate(used);
}
