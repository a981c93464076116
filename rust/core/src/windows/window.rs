//! Finds each point's rows, and measures what every sum needs to know about its weights.

use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;

use ndarray::ArrayView2;

use super::local_fit::{self, Monomial, NormalEquations};
use super::tally::{self, Moments};
use super::{Kernel, Weights, neighbours};
use crate::data::{Frame, Rows, Sample};
use crate::error::{Result, require};
use crate::lanes::LANES;
use crate::parallel::{self, Monitor};

/// All the rows that a Gaussian window leaves out weigh less than e^−this of one that it keeps.
const GAUSSIAN_MARGIN: f64 = 32.0;

/// Windows that share no rows go in separate groups once a group has this many.
const SPLIT_ROWS: usize = 1 << 13;

#[derive(Clone, Copy)]
pub struct Smoother {
    pub kernel: Kernel,
    pub degree: usize,
}

/// Where a window lies.
#[derive(Default)]
pub struct Place {
    pub centre: Vec<f64>,
    pub bandwidth: Vec<f64>,
    pub rows: Rows,
}

#[derive(Clone, Default)]
pub struct Window {
    pub place: Arc<Place>,
    /// The log of the factor that keeps Gaussian weights far from the data in range.
    pub lift: f64,
    /// The row of largest weight. Sums centre y there and treat it apart, which keeps them exact
    /// when y has a large offset or that one weight dwarfs the rest.
    pub anchor: usize,
    pub anchor_weight: f64,
    /// Σw without the anchor.
    pub rest: f64,
    /// Σw² without the anchor.
    pub rest_of_squares: f64,
    /// The local polynomial that multiplies the kernel, in powers of z − z[`origin`].
    pub origin: usize,
    pub polynomial: Vec<f64>,
    pub equations: NormalEquations,
    /// For the pairs of columns that the sums asked for, in increasing order.
    pub y_moments: Vec<Moments>,
}

impl Window {
    pub fn total(&self) -> f64 {
        self.anchor_weight + self.rest
    }

    /// Kish's effective number of rows, (Σw)² / Σw².
    pub fn n_effective(&self) -> f64 {
        let squares = self.anchor_weight.powi(2) + self.rest_of_squares;
        if squares > 0.0 { self.total().powi(2) / squares } else { 0.0 }
    }
}

/// Eight points, as indices. A short group repeats its last point.
pub type Group = [u32; LANES];

#[derive(Clone)]
pub struct Windows {
    pub sample: Arc<Sample>,
    pub kernel: Kernel,
    /// Empty for degree 0.
    pub monomials: Vec<Monomial>,
    pub each: Vec<Window>,
    /// The points, in runs of up to eight neighbours.
    pub groups: Vec<Vec<u32>>,
}

impl Windows {
    /// Finds the rows, in O(log n) a point for one covariate, for tuples of up to `order` rows.
    pub fn find(
        sample: Arc<Sample>,
        points: ArrayView2<f64>,
        bandwidths: ArrayView2<f64>,
        Smoother { kernel, degree }: Smoother,
        order: usize,
    ) -> Result<Self> {
        require(
            points.ncols() == sample.n_covariates(),
            "points need one value for each covariate",
        )?;
        require(
            points.dim() == bandwidths.dim(),
            "each point needs one bandwidth for each covariate",
        )?;
        require(points.iter().all(|z| z.is_finite()), "points must be finite")?;
        require(degree <= 2, "degree must be 0, 1 or 2")?;
        let smooth: Vec<usize> = (0..points.ncols())
            .filter(|&j| bandwidths.column(j).iter().any(|&h| h != 0.0))
            .collect();
        let usable = |&j: &usize| bandwidths.column(j).iter().all(|&h| h > 0.0 && h.is_normal());
        require(smooth.iter().all(usable), "bandwidth must be positive and finite")?;

        let each = parallel::map(0..points.nrows(), |point| {
            let (centre, bandwidth) = (points.row(point).to_vec(), bandwidths.row(point).to_vec());
            let (rows, lift) = if kernel.is_gaussian() {
                gaussian_rows(&sample, &centre, &bandwidth, order)
            } else {
                (sample.search(&centre, &bandwidth), 0.0)
            };
            Window { place: Arc::new(Place { centre, bandwidth, rows }), lift, ..Window::default() }
        });
        let groups = group(&each, &neighbours::order(points, bandwidths));
        let monomials = if degree > 0 { local_fit::monomials(&smooth, degree) } else { Vec::new() };
        Ok(Self { sample, kernel, monomials, each, groups })
    }

    pub fn rows_of<'a>(&self, points: impl IntoIterator<Item = &'a u32>) -> Rows {
        Rows::union(points.into_iter().dedup().map(|&point| &self.each[point as usize].place.rows))
    }

    /// From the first row of any of the windows to the last.
    pub fn hull_of(&self, points: &Group) -> Range<usize> {
        let hulls = points.iter().map(|&point| self.each[point as usize].place.rows.hull());
        let join = |a: Range<usize>, b: Range<usize>| a.start.min(b.start)..a.end.max(b.end);
        hulls.filter(|hull| !hull.is_empty()).reduce(join).unwrap_or_default()
    }

    /// Fills in everything about the windows that takes a pass over their rows.
    pub fn measure(&self, column_pairs: &[[usize; 2]], monitor: &Monitor) -> Self {
        let mut windows = self.clone();
        if !self.monomials.is_empty() {
            // The polynomials are centred on the anchors of the plain kernel weights.
            windows.update(monitor, |weights, group| tally::measure(weights, &[], group));
            windows.update(monitor, fit_polynomials);
        }
        windows.update(monitor, |weights, group| tally::measure(weights, column_pairs, group));
        windows
    }

    fn update(&mut self, monitor: &Monitor, change: impl Fn(&Weights, &mut [Window]) + Sync) {
        let changed = parallel::map(&self.groups, |points| {
            let mut windows: Vec<_> =
                points.iter().map(|&p| self.each[p as usize].clone()).collect();
            let frame = Frame::new(&self.sample, self.rows_of(points), monitor);
            change(&Weights::new(self, &frame, &padded(points)), &mut windows);
            windows
        });
        for (&point, window) in self.groups.iter().flatten().zip(changed.into_iter().flatten()) {
            self.each[point as usize] = window;
        }
    }
}

pub fn padded(points: &[u32]) -> Group {
    std::array::from_fn(|lane| points[lane.min(points.len() - 1)])
}

fn group(windows: &[Window], order: &[u32]) -> Vec<Vec<u32>> {
    let apart = |a: &u32, b: &u32| {
        let (a, b) = (&windows[*a as usize].place.rows, &windows[*b as usize].place.rows);
        a.len() >= SPLIT_ROWS && a.hull().end <= b.hull().start
    };
    let runs = order.chunks(LANES).flat_map(|eight| eight.chunk_by(|a, b| !apart(a, b)));
    runs.map(<[u32]>::to_vec).collect()
}

/// The rows that matter to a Gaussian window, and its lift. Both follow from the `order` nearest
/// rows, since far from the data these make up the heaviest tuple.
fn gaussian_rows(sample: &Sample, centre: &[f64], bandwidth: &[f64], order: usize) -> (Rows, f64) {
    let within = |radius: f64| {
        let reach: Vec<f64> = bandwidth.iter().map(|h| h * radius).collect();
        sample.search(centre, &reach)
    };
    let square = |row: usize| -> f64 {
        let along = |j: usize| match sample.z(j)[row] - centre[j] {
            0.0 => 0.0,
            gap => (gap / bandwidth[j]).powi(2),
        };
        (0..centre.len()).map(along).sum()
    };
    let slack = (sample.n_rows() as f64 / sample.smallest_weight()).ln() + GAUSSIAN_MARGIN;
    // Among the data, any few close rows settle it, with no scan of the window.
    let close = within(0.5).iter().filter(|&row| square(row) <= 1.0).take(order).count();
    if close == order {
        return (within((1.0 + 2.0 * slack).sqrt()), 0.0);
    }
    let mut radius = 1.0f64;
    let nearest = loop {
        let squares =
            within(radius).iter().map(square).filter(|&s| s <= radius * radius).collect_vec();
        if squares.len() >= order {
            break squares.into_iter().k_smallest_by(order, f64::total_cmp).collect_vec();
        }
        if radius > 1e6 {
            return (Rows::default(), 0.0);
        }
        radius *= 2.0;
    };
    let lift = nearest.iter().sum::<f64>() / (2 * order) as f64;
    // Capped so that squares and partial products of the weights cannot overflow.
    let lift = lift.min(nearest[0] / 2.0 + 600.0 / order.max(2) as f64 / 2.0);
    (within((nearest[order - 1] + 2.0 * slack).sqrt()), lift)
}

fn fit_polynomials(weights: &Weights, windows: &mut [Window]) {
    let entries = weights.moment_matrix();
    let sample = weights.frame.sample;
    for (lane, window) in windows.iter_mut().enumerate() {
        window.origin = window.anchor;
        window.equations = NormalEquations::factor(entries.len(), |i, j| entries[i][j][lane]);
        let at_centre = |&j: &usize| {
            (window.place.centre[j] - sample.z(j)[window.origin]) / window.place.bandwidth[j]
        };
        let target =
            weights.monomials().iter().map(|m| m.iter().map(at_centre).product()).collect();
        window.polynomial = window.equations.solve(target);
    }
}
