//! The means of a sum for some columns against some others, on rows without gaps.

use itertools::Itertools;
use ndarray::linalg::general_mat_mul;
use ndarray::{Array2, ArrayView2, Axis, CowArray, aview1, s};

use super::PairSum;
use super::concordance::Concordance;
use crate::data::{Ranked, Sorted};
use crate::parallel::{self, Monitor};

/// With the tuples' weight below this share of what it would be if rows could repeat, the sums
/// would lose as many digits: a few rows dominate, or signed weights cancel.
pub const LEAST_MASS: f64 = 1e-4;

/// Columns multiplied at a time. A square block skips the products below these steps.
const PANEL: usize = 40;

pub struct Block<'a> {
    /// The left columns one after another, and then the right ones unless they are the same.
    pub values: Vec<f64>,
    pub weights: Vec<f64>,
    pub shape: (usize, usize),
    pub square: bool,
    pub monitor: &'a Monitor,
    /// Of the whole call, for progress.
    pub share: f64,
}

pub struct Table {
    /// (left, right). Of a square block, only the diagonal and what lies above it.
    pub cross: Array2<f64>,
    /// Each left column with itself, and each right one.
    pub own: [Vec<f64>; 2],
}

impl Block<'_> {
    /// `None` if the weights are too uneven for an exact result.
    pub fn means(mut self, sum: PairSum) -> Option<Table> {
        if self.weights.len() < sum.order() {
            self.monitor.advance(self.share);
            let own = [self.shape.0, self.shape.1].map(|len| vec![f64::NAN; len]);
            return Some(Table { cross: Array2::from_elem(self.shape, f64::NAN), own });
        }
        let anchor = self.weights.iter().position_max_by(|a, b| a.abs().total_cmp(&b.abs()))?;
        let largest = self.weights[anchor];
        self.weights.iter_mut().for_each(|weight| *weight /= largest);
        let mass = self.mass(sum.order())?;
        let mut table = match sum {
            PairSum::Covariance => self.covariances(anchor),
            PairSum::Kendall => self.concordances(&self.ranked(), false),
            PairSum::Spearman => self.spearman_sums(),
        };
        table.own.iter_mut().flatten().for_each(|total| *total /= mass);
        let rows = table.cross.as_slice_mut().expect("a new array").chunks_mut(self.shape.1);
        for (i, row) in rows.enumerate() {
            row[if self.square { i } else { 0 }..].iter_mut().for_each(|total| *total /= mass);
        }
        Some(table)
    }

    /// The total weight of the ordered tuples of distinct rows.
    fn mass(&self, order: usize) -> Option<f64> {
        let (mut sums, mut size) = ([0.0; 3], 0.0);
        for &w in &self.weights {
            sums = [sums[0] + w, sums[1] + 2.0 * w * sums[0], sums[2] + 3.0 * w * sums[1]];
            size += w.abs();
        }
        Some(sums[order - 1]).filter(|mass| mass.abs() > LEAST_MASS * size.powi(order as i32))
    }

    /// Where the right columns start among all of them.
    fn first_right(&self) -> usize {
        if self.square { 0 } else { self.shape.0 }
    }

    /// Σw·Σw·a·b − Σw·a·Σw·b, about the heaviest row, so that an offset cancels exactly.
    fn covariances(&mut self, anchor: usize) -> Table {
        let mut sums = Vec::new();
        for column in self.values.chunks_mut(self.weights.len()) {
            let centre = column[anchor];
            column.iter_mut().for_each(|value| *value -= centre);
            sums.push(dot(column, &self.weights));
        }
        let total: f64 = self.weights.iter().sum();
        let mut table = self.products(&self.values);
        let sums = [&sums[..self.shape.0], &sums[self.first_right()..]];
        let rows = table.cross.as_slice_mut().expect("a new array").chunks_mut(self.shape.1);
        for (row, a) in rows.zip(sums[0]) {
            row.iter_mut().zip(sums[1]).for_each(|(ab, b)| *ab = total * *ab - a * b);
        }
        for (own, sums) in table.own.iter_mut().zip(sums) {
            own.iter_mut().zip(sums).for_each(|(aa, a)| *aa = total * *aa - a * a);
        }
        self.monitor.advance(self.share);
        table
    }

    /// Σw·A·B, where a row's A is Σw·s(its a − a), less the tuples that use one row twice.
    fn spearman_sums(&self) -> Table {
        let ranked = self.ranked();
        let scores = ranked.iter().flat_map(|column| self.signed_ranks(column)).collect_vec();
        let (mut table, repeats) = (self.products(&scores), self.concordances(&ranked, true));
        table.cross -= &repeats.cross;
        let pairs = table.own.iter_mut().flatten().zip(repeats.own.iter().flatten());
        pairs.for_each(|(total, repeated)| *total -= repeated);
        table
    }

    /// For each row, the weight of the rows below it, less that of those above.
    fn signed_ranks(&self, column: &Ranked) -> Vec<f64> {
        let levels = column.levels();
        let mut totals = vec![0.0; column.n_distinct];
        levels.iter().zip(&self.weights).for_each(|(&level, w)| totals[level as usize] += w);
        let mut balance = vec![0.0; totals.len()];
        let (mut below, mut above) = (0.0, 0.0);
        for (low, high) in (0..totals.len()).zip((0..totals.len()).rev()) {
            balance[low] += below;
            balance[high] -= above;
            (below, above) = (below + totals[low], above + totals[high]);
        }
        levels.iter().map(|&level| balance[level as usize]).collect()
    }

    fn ranked(&self) -> Vec<Ranked> {
        let columns = self.values.chunks(self.weights.len());
        parallel::map(columns, |column| Ranked::new(Sorted::new(column)))
    }

    /// Σ w(i)·w(j)·s·s over ordered pairs, or with w(j) `squared`. O(m log m) for each entry.
    fn concordances(&self, ranked: &[Ranked], squared: bool) -> Table {
        // Enough left columns to repay fetching each right one.
        const STEP: usize = 8;
        let sums = Concordance::new(ranked, &self.weights, squared, self.shape.0 * self.shape.1);
        let mut cross = Array2::zeros(self.shape);
        let steps = cross.axis_chunks_iter_mut(Axis(0), STEP).zip((0..).step_by(STEP));
        self.monitor.map(steps, |(mut rows, first)| {
            let mut scratch = Default::default();
            let rights = if self.square { first } else { 0 }..self.shape.1;
            for j in rights.take_while(|_| self.monitor.running()) {
                for (i, total) in rows.column_mut(j).iter_mut().enumerate() {
                    *total = sums.total(first + i, self.first_right() + j, &mut scratch);
                }
            }
            self.monitor.advance(self.share * rows.nrows() as f64 / self.shape.0 as f64);
        });
        self.table(cross, |column| sums.total(column, column, &mut Default::default()))
    }

    /// Σw·a·b for some columns laid out as `values` is.
    fn products(&self, columns: &[f64]) -> Table {
        let m = self.weights.len();
        let square_sum = |j: usize| self.product(&columns[j * m..][..m], &columns[j * m..][..m]);
        if self.shape == (1, 1) {
            let product = self.product(&columns[..m], &columns[self.first_right() * m..]);
            return self.table(Array2::from_elem((1, 1), product), square_sum);
        }
        let all = ArrayView2::from_shape((columns.len() / m, m), columns).expect("whole columns");
        let right = all.slice(s![self.first_right().., ..]);
        let mut cross = Array2::zeros(self.shape);
        let flat = self.weights.iter().all(|&weight| weight == 1.0);
        let panels = cross.axis_chunks_iter_mut(Axis(0), PANEL).zip((0..).step_by(PANEL));
        self.monitor.map(panels, |(mut rows, first)| {
            let mut left = CowArray::from(all.slice(s![first..first + rows.nrows(), ..]));
            if !flat {
                left *= &aview1(&self.weights);
            }
            let from = if self.square { first } else { 0 };
            let (right, mut out) = (right.slice(s![from.., ..]), rows.slice_mut(s![.., from..]));
            general_mat_mul(1.0, &left, &right.t(), 0.0, &mut out);
        });
        self.table(cross, square_sum)
    }

    fn product(&self, a: &[f64], b: &[f64]) -> f64 {
        dot(&a.iter().zip(&self.weights).map(|(a, w)| a * w).collect_vec(), b)
    }

    /// `own` is called only for a block whose own entries are not on its diagonal.
    fn table(&self, cross: Array2<f64>, own: impl Fn(usize) -> f64) -> Table {
        let (left, right) = self.shape;
        let own = if self.square {
            [cross.diag().to_vec(), cross.diag().to_vec()]
        } else {
            [0..left, left..left + right].map(|columns| columns.map(&own).collect())
        };
        Table { cross, own }
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    aview1(a).dot(&aview1(b))
}
