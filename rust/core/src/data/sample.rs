//! The observations, copied once into the order that windows are searched in.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use itertools::Itertools;
use ndarray::{Array2, ArrayView1, ArrayView2, Axis};

use super::slabs::{INDEX_STEP, Indexed, Slab};
use super::{Ranked, Rows, Sorted};
use crate::error::{Result, require};
use crate::lanes::prefetch;
use crate::parallel;

/// The caller's arrays, of any strides. Every number must be finite, and weights positive.
#[derive(Clone, Copy)]
pub struct Observations<'a> {
    pub z: ArrayView2<'a, f64>,
    pub y: ArrayView2<'a, f64>,
    pub weights: Option<ArrayView1<'a, f64>>,
    /// Codes from 0 of the clusters within which rows may depend on each other.
    pub clusters: Option<ArrayView1<'a, u32>>,
}

pub struct Sample {
    n_covariates: usize,
    /// Both are stored column after column.
    z: Vec<f64>,
    y: Vec<f64>,
    /// Scaled so that the largest is 1, which keeps products of weights in range.
    weights: Option<Vec<f64>>,
    smallest_weight: f64,
    clusters: Option<Vec<u32>>,
    original_rows: Vec<u32>,
    slabs: Slab,
    /// The covariates that the slabs sort by. Categories go first, so each is one range of rows.
    axes: Vec<usize>,
    index: Vec<f64>,
    /// 0 for a covariate that doesn't wrap round.
    periods: Vec<f64>,
    sorted_y: Vec<OnceLock<Arc<Ranked>>>,
}

impl Sample {
    /// Costs O(n) for each column. `categorical` marks the covariates that windows match exactly.
    pub fn new(observations: Observations, categorical: &[bool]) -> Result<Self> {
        let Observations { z, y, weights, clusters } = observations;
        let (n, n_covariates) = z.dim();
        require(categorical.len() == n_covariates, "each covariate needs its kind")?;
        require(n > 0 && n < u32::MAX as usize, "z must have from 1 to 2^32 - 2 rows")?;
        require(n_covariates > 0, "z must have at least one column")?;
        let lengths = [Some(y.nrows()), weights.map(|w| w.len()), clusters.map(|c| c.len())];
        require(
            lengths.iter().flatten().all(|&len| len == n),
            "every array needs a row for each z",
        )?;

        let axes = (0..n_covariates).sorted_by_key(|&j| !categorical[j]).collect_vec();
        let kinds = axes.iter().map(|&j| categorical[j]).collect_vec();
        let columns: Vec<Cow<[f64]>> = (axes.iter())
            .map(|&j| z.index_axis_move(Axis(1), j))
            .map(|z| z.to_slice().map_or_else(|| parallel::tabulate(n, |i| z[i]).into(), Cow::from))
            .collect();
        let (slabs, sorted) =
            Slab::arrange(&columns.iter().map(|z| &z[..]).collect::<Vec<_>>(), &kinds);
        drop(columns);
        let order = sorted.order;

        let largest = weights.map_or(1.0, |w| w.fold(0.0, |a: f64, &b| a.max(b)));
        let smallest = weights.map_or(1.0, |w| w.fold(largest, |a, &b| a.min(b)));
        require(smallest > 0.0, "sample_weight must be positive")?;
        Ok(Self {
            n_covariates,
            index: sorted.values.iter().step_by(INDEX_STEP).copied().collect(),
            z: if n_covariates == 1 { sorted.values } else { reorder(z, &order) },
            y: reorder(y, &order),
            weights: weights.map(|w| parallel::tabulate(n, |i| w[order[i] as usize] / largest)),
            smallest_weight: smallest / largest,
            clusters: clusters.map(|c| parallel::tabulate(n, |i| c[order[i] as usize])),
            original_rows: order,
            slabs,
            axes,
            periods: vec![0.0; n_covariates],
            sorted_y: (0..y.ncols()).map(|_| OnceLock::new()).collect(),
        })
    }

    /// Makes the covariates with a positive period wrap round. Each must lie within one cycle.
    pub fn with_periods(mut self, periods: &[f64]) -> Result<Self> {
        require(periods.len() == self.n_covariates, "each covariate needs its period")?;
        let in_one_cycle = |(j, &period): (usize, &f64)| {
            let extent = || self.z(j).iter().minmax().into_option().map(|(low, high)| high - low);
            period == 0.0 || (period.is_finite() && extent() <= Some(period))
        };
        require(periods.iter().enumerate().all(in_one_cycle), "z must lie within its period")?;
        self.periods = periods.to_vec();
        Ok(self)
    }

    pub(crate) fn period(&self, covariate: usize) -> f64 {
        self.periods[covariate]
    }

    /// A row's covariate, moved by whole periods to lie nearest to `centre`.
    pub(crate) fn z_near(&self, covariate: usize, row: usize, centre: f64) -> f64 {
        nearest_image(self.z(covariate)[row], centre, self.periods[covariate])
    }

    /// A point, moved by whole periods to lie near the rows.
    pub(crate) fn near_rows(&self, point: ArrayView1<f64>) -> Vec<f64> {
        let along = |(j, &centre): (usize, &f64)| {
            let (period, gap) = (self.periods[j], self.z(j)[0] - centre);
            if period > 0.0 { centre + period * (gap / period).round() } else { centre }
        };
        point.iter().enumerate().map(along).collect()
    }

    pub fn n_rows(&self) -> usize {
        self.original_rows.len()
    }

    pub fn n_covariates(&self) -> usize {
        self.n_covariates
    }

    pub fn n_columns(&self) -> usize {
        self.sorted_y.len()
    }

    /// The rows in their sorted order.
    pub fn observations(&self) -> Observations<'_> {
        let matrix = |values, width| {
            ArrayView2::from_shape((width, self.n_rows()), values)
                .expect("whole columns")
                .reversed_axes()
        };
        Observations {
            z: matrix(&self.z[..], self.n_covariates),
            y: matrix(&self.y[..], self.n_columns()),
            weights: self.weights().map(ArrayView1::from),
            clusters: self.clusters().map(ArrayView1::from),
        }
    }

    /// Each sorted row's position in the input.
    pub fn original_rows(&self) -> &[u32] {
        &self.original_rows
    }

    pub(crate) fn z(&self, covariate: usize) -> &[f64] {
        &self.z[covariate * self.n_rows()..][..self.n_rows()]
    }

    pub(crate) fn y(&self, column: usize) -> &[f64] {
        &self.y[column * self.n_rows()..][..self.n_rows()]
    }

    pub(crate) fn weights(&self) -> Option<&[f64]> {
        self.weights.as_deref()
    }

    pub(crate) fn smallest_weight(&self) -> f64 {
        self.smallest_weight
    }

    pub(crate) fn clusters(&self) -> Option<&[u32]> {
        self.clusters.as_deref()
    }

    /// The rows in a box, and with several covariates a few around it.
    pub(crate) fn search(&self, centre: &[f64], reach: &[f64]) -> Rows {
        let mut found = Rows::default();
        let last = Indexed { values: self.z(self.axes[self.n_covariates - 1]), index: &self.index };
        self.slabs.search(last, &self.axes, centre, reach, &self.periods, &mut found);
        found
    }

    /// The rows within reach in the first covariate, if all the others increase along with it.
    pub(crate) fn search_first(&self, centre: f64, reach: f64) -> Rows {
        let start = self.z(0).partition_point(|&z| centre - z > reach);
        std::iter::once(start..self.z(0).partition_point(|&z| z - centre <= reach)).collect()
    }

    /// Sorts a whole column of y, for overlapping windows to share.
    pub(crate) fn sort_column(&self, column: usize) {
        // Not `get_or_init`: a worker that waits on its own sort could steal a task that needs it.
        if self.sorted_y[column].get().is_none() {
            drop(self.sorted_y[column].set(Arc::new(Ranked::new(Sorted::new(self.y(column))))));
        }
    }

    pub fn has_ties(&self, column: usize) -> Result<bool> {
        require(column < self.n_columns(), "y has too few columns")?;
        self.sort_column(column);
        Ok(self.sorted_column(column).is_some_and(|sorted| sorted.has_ties()))
    }

    pub(crate) fn sorted_column(&self, column: usize) -> Option<&Arc<Ranked>> {
        self.sorted_y[column].get()
    }
}

/// Of z and its images a period either side, the nearest to `centre`. A period of 0 leaves z.
#[inline(always)]
pub fn nearest_image(z: f64, centre: f64, period: f64) -> f64 {
    let forth = if centre - z > 0.5 * period { period } else { 0.0 };
    let back = if z - centre >= 0.5 * period { period } else { 0.0 };
    z + (forth - back)
}

/// The rows of `matrix` in the given order, column after column.
fn reorder(matrix: ArrayView2<f64>, order: &[u32]) -> Vec<f64> {
    // Few enough rows that those fetched for one column are still in the cache for the next.
    let part_len = ((1 << 15) / matrix.ncols().max(1)).clamp(64, 2048);
    const LOOKAHEAD: usize = 32;
    let mut out = Array2::uninit((matrix.ncols(), order.len()));
    parallel::map(
        out.axis_chunks_iter_mut(Axis(1), part_len).zip(order.chunks(part_len)),
        |(mut out, order)| {
            let rows = order[0] as usize..order[0] as usize + order.len();
            let in_place = order[order.len() - 1] as usize + 1 == rows.end && order.is_sorted();
            for (out, column) in out.rows_mut().into_iter().zip(matrix.columns()) {
                if in_place {
                    column.slice_axis(Axis(0), rows.clone().into()).assign_to(out);
                    continue;
                }
                let out = out.into_slice().expect("a row is contiguous");
                for (i, (out, &row)) in out.iter_mut().zip(order).enumerate() {
                    order.get(i + LOOKAHEAD).inspect(|&&ahead| prefetch(&column[ahead as usize]));
                    out.write(column[row as usize]);
                }
            }
        },
    );
    // SAFETY: the parts cover every row, and each was written in every column.
    unsafe { out.assume_init() }.into_raw_vec_and_offset().0
}
