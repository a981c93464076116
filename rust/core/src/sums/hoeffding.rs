//! Hoeffding's D on the diagonal, from the four quadrants around the first row. O(m log m).
//!
//! g is non-zero only when rows 2 and 3 lie in opposite quadrants, and rows 4 and 5 do too. It is
//! positive when both pairs use the same two quadrants.

use super::regions::{OnPlane, Plane, PlaneSum, Scan, Side, Split, Sums, Tally};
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

/// The half to the left of a row, or level with it, and the half to its right.
#[derive(Clone, Copy, Default)]
struct Quadrants([Half; 2]);

impl Scan for Quadrants {
    type State = Self;
    type Total = Tally;

    #[inline(always)]
    fn item(_: &Self, weight: Lanes, _: Side) -> Tally {
        Tally::of_row(weight)
    }

    #[inline(always)]
    fn visit(
        quadrants: &mut Self,
        _: Lanes,
        side: Side,
        Split { below, equal, above }: Split<Tally>,
    ) {
        let half = &mut quadrants.0[usize::from(side == Side::Right)];
        *half = [half[0] + (below + equal), half[1] + above];
    }
}

fn quadrants(plane: &Plane) -> Vec<Quadrants> {
    let mut quadrants = vec![Quadrants::default(); plane.len()];
    plane.scan::<Quadrants>(&mut quadrants);
    quadrants
}

/// A row's own derivative, and its [`derivatives`] by the rows in each of its halves.
struct Derivatives {
    own: Lanes,
    by_half: [Sums<4>; 2],
}

impl Scan for Derivatives {
    type State = Self;
    type Total = Sums<4>;

    /// A row lies in the right half of the rows to its left.
    #[inline(always)]
    fn item(row: &Self, _: Lanes, side: Side) -> Sums<4> {
        row.by_half[usize::from(side == Side::Left)]
    }

    /// It also lies above the rows below it.
    #[inline(always)]
    fn visit(row: &mut Self, weight: Lanes, _: Side, totals: Split<Sums<4>>) {
        let Split { below: Sums(below), equal: Sums(equal), above: Sums(above) } = totals;
        row.own += equal[0] + above[0] + below[2] - weight * (equal[1] + above[1] + below[3]);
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
        let rows = quadrants(plane).into_iter().zip(&plane.weights);
        rows.fold(Lanes::ZERO, |sum, (Quadrants([left, right]), &w)| {
            sum + inner_sum(&left, &right) * w
        })
    }

    fn partials(&self, plane: &Plane) -> Vec<Lanes> {
        let of_row = |(Quadrants([left, right]), &weight): (&Quadrants, &Lanes)| Derivatives {
            own: inner_sum(left, right),
            by_half: [derivatives(left, right, weight), derivatives(right, left, weight)],
        };
        let mut rows: Vec<_> = quadrants(plane).iter().zip(&plane.weights).map(of_row).collect();
        plane.scan::<Derivatives>(&mut rows);
        rows.iter().map(|row| row.own).collect()
    }
}
