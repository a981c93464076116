//! Hoeffding's D on the diagonal, from the four quadrants around the first row. O(m log m).
//!
//! g is non-zero only when rows 2 and 3 lie in opposite quadrants, and rows 4 and 5 do too. It is
//! positive when both pairs use the same two quadrants.

use multiversion::multiversion;

use super::Term;
use super::plane::{NO_INPUTS, OnPlane, Plane, PlaneSum, Region};
use super::signs::indicator;
use super::sweep::{HIGHER, LOWER};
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

/// Σw and Σw² over some rows.
type Powers = [Lanes; 2];

/// The other rows around a row: the low quadrant, which takes the ties, then those that are higher
/// in the first column only, in the second only, and in both. Quadrant i is opposite to 3 − i.
struct Quadrants {
    rows: [Lanes; 4],
    /// The weight of the ordered pairs.
    pairs: [Lanes; 4],
}

impl Quadrants {
    /// From all the rows, and those that are higher in the first column, the second, and both.
    #[inline(always)]
    fn new(w: Lanes, all: Powers, [first, second, both]: [Powers; 3]) -> Self {
        let (mut rows, mut pairs) = ([Lanes::ZERO; 4], [Lanes::ZERO; 4]);
        for (k, (own, out)) in [(w, &mut rows), (w * w, &mut pairs)].into_iter().enumerate() {
            let only_second = second[k] - both[k];
            *out =
                [all[k] - own - first[k] - only_second, first[k] - both[k], only_second, both[k]];
        }
        for i in 0..4 {
            pairs[i] = rows[i] * rows[i] - pairs[i];
        }
        Self { rows, pairs }
    }

    /// The sum over the other four arguments.
    #[inline(always)]
    fn inner_sum(&self) -> Lanes {
        let Self { rows: [a, b, c, d], pairs } = *self;
        (pairs[0] * pairs[3] + pairs[1] * pairs[2]) * 30.0 - a * b * c * d * 60.0
    }

    /// Its derivative by the weight w of a row in a quadrant, as a constant and a slope in w.
    #[inline(always)]
    fn derivative(&self, i: usize, scale: Lanes) -> Powers {
        let Self { rows, pairs } = self;
        let constant = rows[i] * pairs[3 - i] - rows[i ^ 1] * rows[i ^ 2] * rows[3 - i];
        [constant * scale * 60.0, pairs[3 - i] * scale * -60.0]
    }
}

/// The rows that are higher, or lower, in the first column, in the second, and in both.
fn regions(side: [f64; 2]) -> [Region; 3] {
    [Region::Along(0, side), Region::Along(1, side), Region::Quadrants(side)]
}

/// Σw and Σw² over a region, for each row.
fn powers(plane: &Plane, region: Region) -> [Vec<Lanes>; 2] {
    let (mut sums, mut squares) = (plane.zeros(), plane.zeros());
    plane.scan(
        region,
        NO_INPUTS,
        [&mut sums, &mut squares],
        |[], w| [w, w * w],
        |[], _, totals| totals,
    );
    [sums, squares]
}

/// Adds to `out` each row's own term, and replaces the powers around it by what it adds to the
/// derivatives of the rows in those regions. Returns what the rows add to everyone's.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn differentiate(
    first_row: usize,
    weights: &[Lanes],
    all: &Powers,
    scale: &Lanes,
    around: &mut [[Vec<Lanes>; 2]; 3],
    out: &mut [Lanes],
) -> Powers {
    let (mut common, [first, second, both]) = ([Lanes::ZERO; 2], around);
    for (row, &w) in (first_row..).zip(weights) {
        let at = |[sums, squares]: &[Vec<Lanes>; 2]| [sums[row], squares[row]];
        let quadrants = Quadrants::new(w, *all, [at(first), at(second), at(both)]);
        let mut by = [[Lanes::ZERO; 2]; 4];
        for (i, by) in by.iter_mut().enumerate() {
            *by = quadrants.derivative(i, w * *scale);
        }
        out[row] += quadrants.inner_sum() * *scale - (by[0][0] + by[0][1] * w);
        for k in 0..2 {
            common[k] += by[0][k];
            first[k][row] = by[1][k] - by[0][k];
            second[k][row] = by[2][k] - by[0][k];
            both[k][row] = (by[3][k] - by[2][k]) - first[k][row];
        }
    }
    common
}

impl PlaneSum for Hoeffding {
    const ORDER: usize = 5;

    fn columns(&self) -> [usize; 2] {
        self.0
    }

    fn total(&self, plane: &Plane) -> Lanes {
        let [first, second, both] = regions(HIGHER);
        let [first, both] = [first, both].map(|region| powers(plane, region));
        let all = plane.weights.powers();
        plane.scan(
            second,
            [&first[0], &first[1], &both[0], &both[1]],
            [],
            |_, w| [w, w * w],
            #[inline(always)]
            |[first, first2, both, both2], w, second| {
                [Quadrants::new(w, all, [[first, first2], second, [both, both2]]).inner_sum()]
            },
        )
    }

    fn add_partials(&self, plane: &Plane, scale: Lanes, out: &mut [Lanes]) {
        let mut around = regions(HIGHER).map(|region| powers(plane, region));
        let (all, mut common) = (plane.weights.powers(), [Lanes::ZERO; 2]);
        plane.weights.stream(0..plane.len(), |rows, weights| {
            let part = differentiate(rows.start, weights, &all, &scale, &mut around, out);
            common = [common[0] + part[0], common[1] + part[1]];
        });
        for (region, [constants, slopes]) in regions(LOWER).into_iter().zip(&around) {
            // The first scan visits each row once, so it can bring what is common to them all.
            let [base, rise] = std::mem::take(&mut common);
            plane.scan(
                region,
                [constants, slopes],
                [out],
                |values, _| values,
                |_, w, [constant, slope]| [(base + constant) + (rise + slope) * w],
            );
        }
    }
}
