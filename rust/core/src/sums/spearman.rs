//! g = s(a1 − a2)·s(b1 − b3) on the diagonal, from the regions around the first row. O(m log m).

use super::regions::{OnPlane, Plane, PlaneSum, Scan, Side, Split, Sums, Tally};
use super::{Term, sign};
use crate::engine::Formula;
use crate::lanes::Lanes;
use crate::plan::Batch;

pub fn term(a: usize, b: usize, diagonal: bool) -> Term {
    let g = Formula::new([a, b], |[[a1, b1], [a2, _], [_, b3]]| sign(a1, a2) * sign(b1, b3));
    if diagonal { Term::general(g).with_fast(OnPlane(Spearman([a, b]))) } else { Term::general(g) }
}

struct Spearman([usize; 2]);

/// Seen from one row: Σw·s along a, Σw·s along b, and their product over distinct rows.
#[derive(Clone, Copy, Default)]
struct Signs {
    a: Lanes,
    b: Lanes,
    product: Lanes,
}

impl Scan for Signs {
    type State = Self;
    type Total = Tally;

    #[inline(always)]
    fn item(_: &Self, weight: Lanes, _: Side) -> Tally {
        Tally::of_row(weight)
    }

    #[inline(always)]
    fn visit(signs: &mut Self, _: Lanes, side: Side, Split { below, equal, above }: Split<Tally>) {
        let a = (below.rows + equal.rows + above.rows) * side.sign();
        let b = below.rows - above.rows;
        let within = ((below.pairs - above.pairs) * 2.0 + equal.rows * b) * side.sign();
        signs.product += within + signs.a * b + signs.b * a;
        signs.a += a;
        signs.b += b;
    }
}

/// Adds to each row's product its terms as the second or third argument of the other rows, who
/// see it mirrored. That makes the product its derivative.
struct AsOther;

impl Scan for AsOther {
    type State = Signs;
    type Total = Sums<3>;

    #[inline(always)]
    fn item(signs: &Signs, weight: Lanes, _: Side) -> Sums<3> {
        Sums([weight * signs.b, weight * signs.a, weight])
    }

    #[inline(always)]
    fn visit(signs: &mut Signs, weight: Lanes, side: Side, totals: Split<Sums<3>>) {
        let Split { below: Sums(below), equal: Sums(equal), above: Sums(above) } = totals;
        let repeated = weight * (above[2] - below[2]) * 2.0;
        signs.product +=
            above[1] - below[1] - (below[0] + equal[0] + above[0] - repeated) * side.sign();
    }
}

fn signs(plane: &Plane) -> Vec<Signs> {
    let mut signs = vec![Signs::default(); plane.len()];
    plane.scan::<Signs>(&mut signs);
    signs
}

impl PlaneSum for Spearman {
    fn columns(&self) -> [usize; 2] {
        self.0
    }

    fn total(&self, plane: &Plane) -> Lanes {
        signs(plane)
            .iter()
            .zip(&plane.weights)
            .fold(Lanes::ZERO, |sum, (s, &w)| sum + s.product * w)
    }

    fn partials(&self, plane: &Plane) -> Vec<Lanes> {
        let mut signs = signs(plane);
        plane.scan::<AsOther>(&mut signs);
        signs.iter().map(|signs| signs.product).collect()
    }

    /// Of three different values, the first is an extreme in two orders out of three.
    fn fixed_mean(&self, batch: &Batch) -> Option<f64> {
        let [a, b] = self.0;
        (a == b && !batch.frame.sorted(a).has_ties()).then_some(1.0 / 3.0)
    }
}
