//! Each point's window: its rows, and what every sum needs to know about its weights.

use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;

use super::Kernel;
use super::local_fit::{Monomial, NormalEquations};
use crate::data::{Rows, Sample};
use crate::lanes::LANES;

/// Only a weight this many times the anchor's replaces it, so that it seldom happens.
pub const ANCHOR_SLACK: f64 = 1.25;

/// Σw·a, Σw·b and Σw·a·b, with both columns measured from their values at the anchor.
#[derive(Clone, Copy)]
pub struct Moments {
    pub columns: [usize; 2],
    pub sums: [f64; 3],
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
        self.anchor_weight.abs() * ANCHOR_SLACK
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
    pub fn has_signed_weights(&self) -> bool {
        !self.monomials.is_empty()
            || matches!(self.kernel, Kernel::Epanechnikov4 | Kernel::Gaussian4)
    }

    /// Whether each window gives all its rows a weight of 1, as that of a category does.
    pub fn are_flat(&self) -> bool {
        let sample = &*self.sample;
        let is_flat = |Window { place, .. }: &Window| {
            // A single covariate is in order, so the ends of a range speak for it.
            let at_centre = |j: usize, rows: &Range<usize>| match &sample.z(j)[rows.clone()] {
                [first, .., last] if sample.n_covariates() == 1 => {
                    *first == place.centre[j] && first == last
                }
                z => z.iter().all(|&z| z == place.centre[j]),
            };
            let mut ranges = place.rows.ranges().iter();
            ranges.all(|rows| (0..sample.n_covariates()).all(|j| at_centre(j, rows)))
        };
        // Along one covariate, the search finds no row outside the window.
        let are_boxes =
            self.kernel == Kernel::Uniform && sample.n_covariates() == 1 && sample.period(0) == 0.0;
        sample.weights().is_none()
            && self.monomials.is_empty()
            && (are_boxes || self.each.iter().all(is_flat))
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
}

pub fn padded(points: &[u32]) -> Group {
    std::array::from_fn(|lane| points[lane.min(points.len() - 1)])
}
