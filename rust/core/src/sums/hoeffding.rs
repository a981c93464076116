//! Hoeffding's D on the diagonal, from the four quadrants around the first row. O(m log m).
//!
//! g is non-zero only when rows 2 and 3 lie in opposite quadrants, and rows 4 and 5 do too. It is
//! positive when both pairs use the same two quadrants.

use super::regions::{OnPlane, Plane, PlaneSum, SIDES, Side, Split, Sums, Tally};
use super::{Term, indicator};
use crate::engine::Formula;
use crate::lanes::Lanes;

pub fn term(a: usize, b: usize, diagonal: bool) -> Term {
    let g = Formula::new([a, b], |[first, p, q, r, s]| {
        let phi = |u: [f64; 2], v: [f64; 2], j: usize| {
            indicator(u[j] <= first[j]) - indicator(v[j] <= first[j])
        };
        7.5 * phi(p, q, 0) * phi(p, q, 1) * (phi(r, s, 0) * phi(r, s, 1))
    });
    if diagonal { Term::general(g).with_fast(OnPlane(Hoeffding([a, b]))) } else { Term::general(g) }
}

struct Hoeffding([usize; 2]);

/// The two quadrants on one side of a row: not above it, and above it.
type Half = [Tally; 2];

/// Calls `visit` with the quadrants to the left of each row, or level with it, and to its right.
fn for_quadrants(plane: &Plane, mut visit: impl FnMut(usize, &Half, &Half)) {
    let mut left = vec![Half::default(); plane.len()];
    for side in SIDES {
        plane.scan(
            side,
            |position| plane.tally(position),
            #[inline(always)]
            |position, Split::<Tally> { below, equal, above }| {
                let (half, left) = ([below + equal, above], &mut left[position]);
                match side {
                    Side::Left => *left = half,
                    Side::Level => *left = [left[0] + half[0], left[1] + half[1]],
                    Side::Right => visit(position, left, &half),
                }
            },
        );
    }
}

/// The sum over the other four arguments.
#[inline(always)]
fn inner_sum([a, b]: &Half, [c, d]: &Half) -> Lanes {
    (a.pairs * d.pairs + b.pairs * c.pairs) * 120.0 - a.rows * b.rows * c.rows * d.rows * 60.0
}

/// The derivative of [`inner_sum`] by the weight w of a row in `near` is constant − w·slope.
/// Gives the constant and the slope for each of the two quadrants, times `weight`.
#[inline(always)]
fn derivatives(near: &Half, far: &Half, weight: Lanes) -> Sums<4> {
    let both_far = far[0].rows * far[1].rows * weight * 60.0;
    let (low, high) = (far[1].pairs * weight * 120.0, far[0].pairs * weight * 120.0);
    let (low_rows, high_rows) = (near[0].rows, near[1].rows);
    Sums([low_rows * low - high_rows * both_far, low, high_rows * high - low_rows * both_far, high])
}

impl PlaneSum for Hoeffding {
    fn columns(&self) -> [usize; 2] {
        self.0
    }

    fn total(&self, plane: &Plane) -> Lanes {
        let mut total = Lanes::ZERO;
        for_quadrants(
            plane,
            #[inline(always)]
            |position, left, right| total += inner_sum(left, right) * plane.weights[position],
        );
        total
    }

    fn partials(&self, plane: &Plane) -> Vec<Lanes> {
        let mut partials = vec![Lanes::ZERO; plane.len()];
        let mut by_half = vec![[Sums::default(); 2]; plane.len()];
        for_quadrants(
            plane,
            #[inline(always)]
            |position, left, right| {
                let weight = plane.weights[position];
                partials[position] = inner_sum(left, right);
                by_half[position] =
                    [derivatives(left, right, weight), derivatives(right, left, weight)];
            },
        );
        for side in SIDES {
            // A row lies in the right half of the rows to its left, and above those below it.
            let half = usize::from(side == Side::Left);
            plane.scan(
                side,
                |position| by_half[position][half],
                #[inline(always)]
                |position, Split { below: Sums(below), equal: Sums(equal), above: Sums(above) }| {
                    let slope = equal[1] + above[1] + below[3];
                    partials[position] +=
                        equal[0] + above[0] + below[2] - plane.weights[position] * slope;
                },
            );
        }
        partials
    }
}
