//! For each row i, Σ w(j)·f(a_i + b_j)·x(j) over the rows j with a larger y, or a smaller one. O(n).
//!
//! f comes as a short sum of products u(a)·v(b), each tabulated on a grid. For one product, the sum
//! over j is a running total of w·v·x along y. The rows are cut into segments, which threads can
//! sweep separately once the running totals at their edges are known.

use std::ops::Range;

use itertools::Itertools;
use multiversion::multiversion;
use ndarray::linalg::general_mat_mul;
use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, s};

use crate::data::overlap;
use crate::error::{Result, require};
use crate::parallel::Monitor;
use crate::regressors::{Coefficients, Regressors};

/// The most rows in a segment, so that its dense regressors stay in the cache.
const SEGMENT_LEN: usize = 1024;

/// The rows, in the order of y.
pub struct PairRows<'a> {
    pub x: &'a Regressors<'a>,
    /// These interpolate a table on a grid, at each row's a and at its b.
    pub grids: [&'a Regressors<'a>; 2],
    /// Numbers that increase with y, and are equal where it is tied.
    pub ranks: &'a [u32],
    pub weights: &'a [f64],
}

/// f(a + b) = Σ u(a)·v(b), and which pairs count.
pub struct PairFunction<'a> {
    /// u and v, each as (the nodes of its grid, products).
    pub factors: [ArrayView2<'a, f64>; 2],
    /// For each product, how much a row j counts if its y is beyond that of i, and if it is tied.
    /// A row is tied with itself.
    pub counts: &'a [[f64; 2]],
    /// Whether "beyond" means a larger y.
    pub upwards: bool,
    /// (the nodes of a, regressors): a function of a that is subtracted from each row's sums.
    pub expected: Option<ArrayView2<'a, f64>>,
}

/// Some whole runs of tied rows, or a part of one. Totals of w·v·x are (products, regressors).
struct Segment {
    rows: Range<usize>,
    /// The total over the rows beyond all of these.
    beyond: Array2<f64>,
    /// The total over the whole run, if this is only a part of it.
    split_run: Option<Array2<f64>>,
}

/// Every method needs the same rows as [`PairSums::new`] had.
pub struct PairSums {
    factors: [Coefficients; 2],
    counts: Vec<[f64; 2]>,
    upwards: bool,
    minus_expected: Option<Coefficients>,
    segments: Vec<Segment>,
}

impl PairSums {
    pub fn new(data: &PairRows, f: PairFunction, monitor: &Monitor) -> Result<Self> {
        let ([a, b], [u, v], width) = (data.grids, f.factors, data.x.width());
        let lengths = [data.x.n_rows(), a.n_rows(), b.n_rows(), data.weights.len()];
        require(lengths == [data.ranks.len(); 4], "the arrays need the same rows")?;
        require(data.ranks.is_sorted(), "the rows must be in the order of y")?;
        require([u.ncols(), v.ncols()] == [f.counts.len(); 2], "each product needs its counts")?;
        require(f.expected.is_none_or(|e| e.ncols() == width), "wrong shape of expected sums")?;
        let mut this = Self {
            factors: [a.coefficients(u)?, b.coefficients(v)?],
            counts: f.counts.to_vec(),
            upwards: f.upwards,
            minus_expected: f.expected.map(|e| a.coefficients((-&e).view())).transpose()?,
            segments: Vec::new(),
        };
        this.segments = this.find_segments(data, monitor);
        Ok(this)
    }

    /// The sums, as (rows, regressors).
    pub fn by_row(&self, data: &PairRows, monitor: &Monitor) -> Array2<f64> {
        self.tabulate(0..data.ranks.len(), data.x.width(), monitor, |segment, kept, mut out| {
            let sums = self.sweep(data, segment, &data.x.dense_at(segment.rows.clone()));
            out.assign(&sums.slice(s![kept, ..]));
        })
    }

    /// Σ w(i)·x(i)·sums(i)ᵀ.
    pub fn cross(&self, data: &PairRows, monitor: &Monitor) -> Array2<f64> {
        let shape = (data.x.width(), data.x.width());
        let total = data.x.total(shape.0 * shape.1, monitor, |rows, out| {
            let mut out = ArrayViewMut2::from_shape(shape, out).expect("a square");
            let own = self.segments.iter().filter(|segment| rows.contains(&segment.rows.start));
            for segment in own.take_while(|_| monitor.running()) {
                let x = data.x.dense_at(segment.rows.clone());
                let mut sums = self.sweep(data, segment, &x);
                scale_rows(&mut sums, &data.weights[segment.rows.clone()]);
                general_mat_mul(1.0, &x.t(), &sums, 1.0, &mut out);
            }
        });
        Array2::from_shape_vec(shape, total).expect("a square")
    }

    /// w(i)·(sums(i) + own(i)·x(i))ᵀ·`map`, for some rows i. `own` has a value for every row.
    pub fn scores(
        &self,
        data: &PairRows,
        rows: Range<usize>,
        own: &[f64],
        map: ArrayView2<f64>,
        monitor: &Monitor,
    ) -> Result<Array2<f64>> {
        require(own.len() == data.ranks.len(), "each row needs a value")?;
        require(rows.start <= rows.end && rows.end <= own.len(), "no such rows")?;
        require(map.nrows() == data.x.width(), "a matrix does not match the regressors")?;
        Ok(self.tabulate(rows, map.ncols(), monitor, |segment, kept, mut out| {
            let mut x = data.x.dense_at(segment.rows.clone());
            let mut sums = self.sweep(data, segment, &x);
            scale_rows(&mut x, &own[segment.rows.clone()]);
            sums += &x;
            scale_rows(&mut sums, &data.weights[segment.rows.clone()]);
            general_mat_mul(1.0, &sums.slice(s![kept, ..]), &map, 0.0, &mut out);
        }))
    }

    fn find_segments(&self, data: &PairRows, monitor: &Monitor) -> Vec<Segment> {
        let mut totals = monitor.map(cut(data.ranks), |rows| {
            let (v, x) = (self.weighted_v(data, &rows), data.x.dense_at(rows.clone()));
            (rows, column_products(&v, &x))
        });
        // Starting from the far end, no total is ever subtracted.
        if self.upwards {
            totals.reverse();
        }
        let zeros = || Array2::zeros((self.counts.len(), data.x.width()));
        let (mut segments, mut beyond) = (Vec::new(), zeros());
        for parts in totals.chunk_by(|a, b| data.ranks[a.0.start] == data.ranks[b.0.start]) {
            let total = parts.iter().fold(zeros(), |total, part| total + &part.1);
            segments.extend(parts.iter().map(|(rows, _)| Segment {
                rows: rows.clone(),
                beyond: beyond.clone(),
                split_run: (parts.len() > 1).then(|| total.clone()),
            }));
            beyond += &total;
        }
        segments.sort_by_key(|segment| segment.rows.start);
        segments
    }

    /// w·v, as (rows, products).
    fn weighted_v(&self, data: &PairRows, rows: &Range<usize>) -> Array2<f64> {
        let mut v = data.grids[1].times_at(rows.clone(), &self.factors[1]);
        scale_rows(&mut v, &data.weights[rows.clone()]);
        v
    }

    /// The sums of a segment's rows, which have the dense regressors `x`.
    fn sweep(&self, data: &PairRows, segment: &Segment, x: &Array2<f64>) -> Array2<f64> {
        let rows = &segment.rows;
        let at_a = |table| data.grids[0].times_at(rows.clone(), table);
        let mut sums = self.minus_expected.as_ref().map_or_else(|| Array2::zeros(x.dim()), at_a);
        let mut runs = Vec::with_capacity(rows.len());
        for run in data.ranks[rows.clone()].chunk_by(|a, b| a == b) {
            let start = runs.last().map_or(0, |last: &Range<usize>| last.end);
            runs.push(start..start + run.len());
        }
        if self.upwards {
            runs.reverse();
        }
        let (u, v) = (at_a(&self.factors[0]), self.weighted_v(data, rows));
        let sweep = Sweep { segment, runs, counts: &self.counts, u: flat(&u), v: flat(&v) };
        add_sums(&sweep, flat(x), x.ncols(), flat_mut(&mut sums));
        sums
    }

    /// `width` numbers for each of `rows`. `fill` gets a segment, those of its rows that are wanted
    /// (counted from its start), and their place in the result.
    fn tabulate(
        &self,
        rows: Range<usize>,
        width: usize,
        monitor: &Monitor,
        fill: impl Fn(&Segment, Range<usize>, ArrayViewMut2<f64>) + Sync + Send,
    ) -> Array2<f64> {
        let mut table = Array2::zeros((rows.len(), width));
        let (mut rest, mut tasks) = (table.view_mut(), Vec::new());
        for segment in &self.segments {
            let (shared, first) = (overlap(&segment.rows, &rows), segment.rows.start);
            if !shared.is_empty() {
                let (out, later) = rest.split_at(Axis(0), shared.len());
                tasks.push((segment, shared.start - first..shared.end - first, out));
                rest = later;
            }
        }
        monitor.map(tasks, |(segment, kept, out)| fill(segment, kept, out));
        table
    }
}

/// Cuts the rows at regular places, and at both ends of any run of ties that spans such a place.
fn cut(ranks: &[u32]) -> Vec<Range<usize>> {
    let mut edges = vec![0, ranks.len()];
    for edge in (SEGMENT_LEN..ranks.len()).step_by(SEGMENT_LEN) {
        edges.push(edge);
        if ranks[edge - 1] == ranks[edge] {
            edges.push(ranks.partition_point(|&rank| rank < ranks[edge]));
            edges.push(ranks.partition_point(|&rank| rank <= ranks[edge]));
        }
    }
    edges.into_iter().sorted().dedup().tuple_windows().map(|(start, end)| start..end).collect()
}

struct Sweep<'a> {
    segment: &'a Segment,
    /// The runs of tied rows, each of which is beyond the next.
    runs: Vec<Range<usize>>,
    counts: &'a [[f64; 2]],
    /// u and w·v, as (rows, products).
    u: &'a [f64],
    v: &'a [f64],
}

#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn add_sums(sweep: &Sweep, x: &[f64], width: usize, out: &mut [f64]) {
    // Each step of a fit has x = 1, for which the totals stay in registers.
    if width == 1 {
        add_products(sweep, x, [&mut [0.0], &mut [0.0]], out);
    } else {
        add_products(sweep, x, [&mut vec![0.0; width], &mut vec![0.0; width]], out);
    }
}

/// `beyond` and `tied` are room for the running totals, with a number for each regressor.
#[inline(always)]
fn add_products(sweep: &Sweep, x: &[f64], [beyond, tied]: [&mut [f64]; 2], out: &mut [f64]) {
    let (width, n_products) = (beyond.len(), sweep.counts.len());
    for (product, &[if_beyond, if_tied]) in sweep.counts.iter().enumerate() {
        beyond.copy_from_slice(&flat(&sweep.segment.beyond)[product * width..][..width]);
        for run in &sweep.runs {
            if let Some(totals) = &sweep.segment.split_run {
                tied.copy_from_slice(&flat(totals)[product * width..][..width]);
            } else {
                tied.fill(0.0);
                for j in run.clone() {
                    add_scaled(tied, sweep.v[j * n_products + product], &x[j * width..][..width]);
                }
            }
            for i in run.clone() {
                let (u, out) = (sweep.u[i * n_products + product], &mut out[i * width..][..width]);
                for ((out, beyond), tied) in out.iter_mut().zip(&*beyond).zip(&*tied) {
                    *out += u * (if_beyond * beyond + if_tied * tied);
                }
            }
            add_scaled(beyond, 1.0, tied);
        }
    }
}

/// aᵀb. A general matrix product would pad these, which often have one column, to several.
fn column_products(a: &Array2<f64>, b: &Array2<f64>) -> Array2<f64> {
    if b.ncols() == 1 {
        return a.t().dot(&b.column(0)).insert_axis(Axis(1));
    }
    a.t().dot(b)
}

#[inline(always)]
fn add_scaled(out: &mut [f64], factor: f64, values: &[f64]) {
    out.iter_mut().zip(values).for_each(|(out, value)| *out += factor * value);
}

fn scale_rows(matrix: &mut Array2<f64>, factors: &[f64]) {
    let width = matrix.ncols().max(1);
    for (row, factor) in flat_mut(matrix).chunks_exact_mut(width).zip(factors) {
        row.iter_mut().for_each(|value| *value *= factor);
    }
}

fn flat(matrix: &Array2<f64>) -> &[f64] {
    matrix.as_slice().expect("a row-major matrix")
}

fn flat_mut(matrix: &mut Array2<f64>) -> &mut [f64] {
    matrix.as_slice_mut().expect("a row-major matrix")
}
