//! g = s(a1 − a2)·s(b1 − b3) on the diagonal, from the regions around the first row. O(m log m).

use super::regions::{OnPlane, Plane, PlaneSum, SIDES, Side, Split, Sums, Tally};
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

fn sign_of(side: Side) -> f64 {
    match side {
        Side::Left => 1.0,
        Side::Level => 0.0,
        Side::Right => -1.0,
    }
}

fn signs(plane: &Plane) -> Vec<Signs> {
    let mut all = vec![Signs::default(); plane.len()];
    for side in SIDES {
        let along_a = sign_of(side);
        plane.scan(
            side,
            |position| plane.tally(position),
            #[inline(always)]
            |position, Split::<Tally> { below, equal, above }| {
                let a = (below.rows + equal.rows + above.rows) * along_a;
                let b = below.rows - above.rows;
                let within = ((below.pairs - above.pairs) * 2.0 + equal.rows * b) * along_a;
                let signs = &mut all[position];
                signs.product += within + signs.a * b + signs.b * a;
                signs.a += a;
                signs.b += b;
            },
        );
    }
    all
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
        let signs = signs(plane);
        let mut partials: Vec<Lanes> = signs.iter().map(|signs| signs.product).collect();
        for side in SIDES {
            // A row is also the second or third argument for the others, who see it mirrored.
            let along_a = -sign_of(side);
            plane.scan(
                side,
                #[inline(always)]
                |position| {
                    let (weight, signs) = (plane.weights[position], &signs[position]);
                    Sums([weight * signs.b, weight * signs.a, weight])
                },
                #[inline(always)]
                |position, Split { below: Sums(below), equal: Sums(equal), above: Sums(above) }| {
                    let repeated = plane.weights[position] * (above[2] - below[2]) * 2.0;
                    partials[position] +=
                        (below[0] + equal[0] + above[0] - repeated) * along_a + above[1] - below[1];
                },
            );
        }
        partials
    }

    /// Of three different values, the first is an extreme in two orders out of three.
    fn fixed_mean(&self, batch: &Batch) -> Option<f64> {
        let [a, b] = self.0;
        (a == b && !batch.frame.sorted(a).has_ties()).then_some(1.0 / 3.0)
    }
}
