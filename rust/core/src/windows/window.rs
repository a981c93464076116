//! Finds each point's rows, and measures what every sum needs to know about its weights.

use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;

use ndarray::ArrayView2;

use super::local_fit::{self, Monomial, NormalEquations};
use super::tally::{self, Moments};
use super::{Kernel, Weights, gaussian, neighbours};
use crate::data::{Frame, Rows, Sample};
use crate::error::{Result, require};
use crate::lanes::LANES;
use crate::parallel::Monitor;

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
    /// A Gaussian weight is e^(lift − u²/2), which keeps it in range far from the data, or 0 where
    /// that power is below the lowest.
    pub lift: f64,
    pub lowest_power: f64,
}

#[derive(Clone, Default)]
pub struct Window {
    pub place: Arc<Place>,
    /// A row of nearly the largest weight. Sums centre y there and treat it apart, which keeps them
    /// exact when y has a large offset or that one weight dwarfs the rest.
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

    /// Σw².
    pub fn squares(&self) -> f64 {
        self.anchor_weight.powi(2) + self.rest_of_squares
    }

    /// An upper bound on the size of the weights.
    pub fn largest_weight(&self) -> f64 {
        self.anchor_weight.abs() * tally::ANCHOR_SLACK
    }

    /// Kish's effective number of rows, (Σw)² / Σw².
    pub fn n_effective(&self) -> f64 {
        let squares = self.squares();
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
        monitor: &Monitor,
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

        let each = monitor.map(0..points.nrows(), |point| {
            let centre = sample.near_rows(points.row(point));
            let bandwidth = bandwidths.row(point).to_vec();
            let place = if kernel.is_gaussian() {
                gaussian::place(&sample, centre, bandwidth, order, degree)
            } else {
                let rows = match kernel {
                    Kernel::Decay => sample.search_first(centre[0], bandwidth[0]),
                    _ => sample.search(&centre, &bandwidth),
                };
                Place { rows, centre, bandwidth, ..Place::default() }
            };
            Window { place: Arc::new(place), ..Window::default() }
        });
        require(monitor.running(), "the call was stopped")?;
        let groups = group(&each, &neighbours::order(points, bandwidths));
        let monomials = if degree > 0 { local_fit::monomials(&smooth, degree) } else { Vec::new() };
        Ok(Self { sample, kernel, monomials, each, groups })
    }

    pub fn has_signed_weights(&self) -> bool {
        !self.monomials.is_empty()
            || matches!(self.kernel, Kernel::Epanechnikov4 | Kernel::Gaussian4)
    }

    pub fn rows_of<'a>(&self, points: impl IntoIterator<Item = &'a u32>) -> Rows {
        Rows::union(points.into_iter().dedup().map(|&point| &self.each[point as usize].place.rows))
    }

    /// From the first row of any of the windows to the last.
    pub fn hull_of<'a>(&self, points: impl IntoIterator<Item = &'a u32>) -> Range<usize> {
        let hulls = points.into_iter().map(|&point| self.each[point as usize].place.rows.hull());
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
        let changed = monitor.map(&self.groups, |points| {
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

fn fit_polynomials(weights: &Weights, windows: &mut [Window]) {
    let entries = weights.moment_matrix();
    let sample = weights.frame.sample;
    for (lane, window) in windows.iter_mut().enumerate() {
        window.origin = window.anchor;
        window.equations = NormalEquations::factor(entries.len(), |i, j| entries[i][j][lane]);
        let at_centre = |&j: &usize| {
            let centre = window.place.centre[j];
            (centre - sample.z_near(j, window.origin, centre)) / window.place.bandwidth[j]
        };
        let target =
            weights.monomials().iter().map(|m| m.iter().map(at_centre).product()).collect();
        window.polynomial = window.equations.solve(target);
    }
}
