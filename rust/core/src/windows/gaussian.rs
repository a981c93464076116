//! Where to cut off a Gaussian window, and how to keep its weights in range.
//!
//! Both follow from the nearest rows, since far from the data these make up the heaviest tuple.
//! Distances are in bandwidths.

use itertools::Itertools;

use super::window::Place;
use crate::data::{Rows, Sample};

/// All the rows left out weigh less than e^−this of one that is needed.
const MARGIN: f64 = 32.0;

/// Rows further than this from the nearest ones get a weight that underflows.
const UNDERFLOW_RADIUS: f64 = 40.0;

/// A point with no row this near has an empty window.
const MAX_RADIUS: f64 = 1e6;

struct Search<'a> {
    sample: &'a Sample,
    centre: &'a [f64],
    bandwidth: &'a [f64],
}

/// The window for tuples of `order` rows, under a local polynomial of `degree`.
pub fn place(
    sample: &Sample,
    centre: Vec<f64>,
    bandwidth: Vec<f64>,
    order: usize,
    degree: usize,
) -> Place {
    let search = Search { sample, centre: &centre, bandwidth: &bandwidth };
    // Among the data, any few close rows settle it, with no scan of the window.
    let close = search.squares(0.5, 1.0).take(order).count() == order;
    let nearest = if close { vec![0.0] } else { search.nearest(order) };
    let (Some(&first), Some(&last)) = (nearest.first(), nearest.last()) else {
        return Place { centre, bandwidth, lowest_power: f64::INFINITY, ..Place::default() };
    };
    let mut needed = last.max(1.0);
    // On tied z the slope comes from the next distinct value, however little it weighs.
    while degree > 0
        && needed < first + UNDERFLOW_RADIUS.powi(2)
        && !search.supports(degree, needed)
    {
        needed = first + 2.0 * (needed - first).max(1.0);
    }
    let square = needed + 2.0 * ((sample.n_rows() as f64 / sample.smallest_weight()).ln() + MARGIN);
    // The heaviest tuple gets a weight of 1, unless squares of its weights would then overflow.
    let lift = nearest.iter().sum::<f64>() / (2 * nearest.len()) as f64;
    let lift = lift.min(first / 2.0 + 300.0 / order.max(2) as f64);
    Place {
        rows: search.within(square.sqrt()),
        lowest_power: lift - square / 2.0,
        lift,
        centre,
        bandwidth,
    }
}

impl Search<'_> {
    fn within(&self, radius: f64) -> Rows {
        let reach: Vec<f64> = self.bandwidth.iter().map(|h| h * radius).collect();
        self.sample.search(self.centre, &reach)
    }

    fn square(&self, row: usize) -> f64 {
        let along = |j: usize| match self.sample.z_near(j, row, self.centre[j]) - self.centre[j] {
            0.0 => 0.0,
            gap => (gap / self.bandwidth[j]).powi(2),
        };
        (0..self.centre.len()).map(along).sum()
    }

    /// The squared distances, up to `most`, of the rows in a box.
    fn squares(&self, radius: f64, most: f64) -> impl Iterator<Item = f64> {
        let rows = self.within(radius).ranges().to_vec().into_iter().flatten();
        rows.map(|row| self.square(row)).filter(move |&square| square <= most)
    }

    /// The smallest squared distances: `count` of them, or as many as there are.
    fn nearest(&self, count: usize) -> Vec<f64> {
        // Counting a box costs no scan, so bisection first finds one that barely holds enough.
        let (mut small, mut radius) = (0.5, MAX_RADIUS);
        for _ in 0..20 {
            let middle = f64::sqrt(small * radius);
            if self.within(middle).len() >= count { radius = middle } else { small = middle }
        }
        loop {
            let squares = self.squares(radius, radius * radius);
            let nearest = squares.k_smallest_by(count, f64::total_cmp).collect_vec();
            if nearest.len() == count || radius >= MAX_RADIUS {
                return nearest;
            }
            radius *= 1.5;
        }
    }

    /// Whether each smoothed covariate has more than `degree` values within a squared distance.
    fn supports(&self, degree: usize, square: f64) -> bool {
        let rows = self.within(square.sqrt());
        (0..self.centre.len()).filter(|&j| self.bandwidth[j] > 0.0).all(|j| {
            let values = rows.iter().map(|row| (self.sample.z(j)[row] + 0.0).to_bits());
            values.dedup().unique().nth(degree).is_some()
        })
    }
}
