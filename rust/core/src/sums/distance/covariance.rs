//! The distance covariance of two columns on the diagonal. O(m log m).
//!
//! g = |a1 − a2|·(|b1 − b2| − 2·|b1 − b3| + |b3 − b4|). For a row i, let A, B and C be the sums
//! over j of w_j times |a_i − a_j|, |b_i − b_j| and their product, and A′, B′ and C′ the same with
//! w_j². With W = Σw and Q = Σw², taking out the tuples that repeat a row leaves
//!
//! ```text
//! Σ w·[(W² − Q − 2·W·w)·C + 2·w·C′ − 2·(W + w)·A·B + 2·(A′·B + A·B′)] + Σ w·A · Σ w·B.
//! ```

use std::borrow::Cow;

use multiversion::multiversion;

use crate::lanes::{Lanes, prefetch, prefetch_at, summarise};
use crate::sums::plane::{Input, Plane, PlaneSum, Region};
use crate::sums::sweep::SIGNS;

/// Rows that are visited at random start to load this many steps early.
const LOOKAHEAD: usize = 16;

pub struct DistanceCovariance(pub [usize; 2]);

/// One column, as each window sees it.
struct Axis<'a> {
    y: Cow<'a, [f64]>,
    /// The rows by increasing y.
    order: &'a [u32],
    /// The second lowest and second highest y with weight. How far the extremes lie beyond them
    /// makes no difference to the sum, so they are moved in, and one outlier costs no digits.
    range: [Lanes; 2],
    centre: Lanes,
}

impl<'a> Axis<'a> {
    fn new(plane: &'a Plane, axis: usize, column: usize, weights: &[Lanes]) -> Self {
        let (y, order) = (plane.weights.frame.y(column), plane.order(axis));
        let second = |lane: usize, order: &mut dyn Iterator<Item = &u32>| {
            let mut weighted = order.filter(|&&i| weights[i as usize][lane] != 0.0);
            weighted.nth(1).map_or(0.0, |&i| y[i as usize])
        };
        let low = Lanes::from_fn(|lane| second(lane, &mut order.iter()));
        let high = Lanes::from_fn(|lane| second(lane, &mut order.iter().rev()));
        let centre = plane.weights.anchor_values(column).max(low).min(high);
        Self { y, order, range: [low, high], centre }
    }
}

impl Input for Axis<'_> {
    #[inline(always)]
    fn at(&self, row: usize) -> Lanes {
        Lanes::splat(self.y[row]).max(self.range[0]).min(self.range[1]) - self.centre
    }

    #[inline(always)]
    fn prefetch(&self, row: usize) {
        prefetch_at(&self.y, row);
    }
}

/// For each row i, the sums over j of |y_i − y_j| times each of `weights(j)`.
#[multiversion(targets("x86_64+avx2"))]
fn distances<F: Fn(usize) -> [Lanes; 2]>(axis: &Axis, weights: F) -> Vec<[Lanes; 2]> {
    // Σw and Σw·y over the rows above, less those over the rows below.
    let (mut balance, mut moment) = ([Lanes::ZERO; 2], [Lanes::ZERO; 2]);
    let mut out = Vec::with_capacity(axis.y.len());
    for row in 0..axis.y.len() {
        let (y, weights) = (axis.at(row), weights(row));
        for k in 0..2 {
            balance[k] += weights[k];
            moment[k] += weights[k] * y;
        }
        out.push(weights);
    }
    for (position, &row) in axis.order.iter().enumerate() {
        if let Some(&coming) = axis.order.get(position + LOOKAHEAD) {
            axis.prefetch(coming as usize);
            prefetch(&out[coming as usize]);
        }
        let (y, out) = (axis.at(row as usize), &mut out[row as usize]);
        for k in 0..2 {
            let twice = out[k] * 2.0;
            out[k] = moment[k] - balance[k] * y;
            balance[k] -= twice;
            moment[k] -= twice * y;
        }
    }
    out
}

/// The rows of a plane, with their weights and both columns.
struct Cloud<'a> {
    plane: &'a Plane<'a>,
    axes: [Axis<'a>; 2],
    weights: Vec<Lanes>,
}

impl<'a> Cloud<'a> {
    fn new(plane: &'a Plane, columns: [usize; 2]) -> Self {
        let weights = plane.weights.tabulate();
        Self {
            plane,
            axes: [0, 1].map(|axis| Axis::new(plane, axis, columns[axis], &weights)),
            weights,
        }
    }

    /// [A, A′] and [B, B′] for each row.
    #[inline(always)]
    fn margins(&self) -> [Vec<[Lanes; 2]>; 2] {
        let powers = |i: usize| [self.weights[i], self.weights[i] * self.weights[i]];
        self.axes.each_ref().map(|axis| distances(axis, powers))
    }
}

/// C and C′ over a region, for each row.
#[inline(always)]
fn products(cloud: &Cloud, region: Region) -> [Vec<Lanes>; 2] {
    [false, true].map(|squared| {
        let mut sums = cloud.plane.zeros();
        cloud.plane.scan(
            region,
            cloud.axes.each_ref(),
            [&mut sums],
            #[inline(always)]
            |[a, b], w| {
                let w = if squared { w * w } else { w };
                [w, w * a, w * b, w * a * b]
            },
            #[inline(always)]
            |[a, b], _, [one, of_a, of_b, of_ab]| [(one * b - of_b) * a + (of_ab - of_a * b)],
        );
        sums
    })
}

/// C and C′ enter only through sums that are symmetric in a pair, so one side of each row will do.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn total(cloud: &Cloud) -> Lanes {
    let (_, all, squares) = summarise(&cloud.weights);
    let [c, c2] = products(cloud, Region::SignsOnce);
    let [of_a, of_b] = cloud.margins();
    let (mut half, mut sum_a, mut sum_b) = (Lanes::ZERO, Lanes::ZERO, Lanes::ZERO);
    for (i, &w) in cloud.weights.iter().enumerate() {
        let ([a, a2], [b, b2]) = (of_a[i], of_b[i]);
        let pairs = (all * (all - w) - squares) * c[i] + (w * 2.0 - all) * c2[i];
        half += w * (pairs - (all + w) * a * b + a2 * b + a * b2);
        sum_a += w * a;
        sum_b += w * b;
    }
    half * 2.0 + sum_a * sum_b
}

/// The derivatives of the formula at the top, term by term.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn partials(cloud: &Cloud) -> Vec<Lanes> {
    let (weights, (_, all, squares)) = (&cloud.weights[..], summarise(&cloud.weights));
    let [mut c, c2] = products(cloud, Region::Quadrants(SIGNS));
    let [of_a, of_b] = cloud.margins();
    let [mut sum_c, mut common, mut sum_a, mut sum_b] = [Lanes::ZERO; 4];
    for (i, &w) in weights.iter().enumerate() {
        let (a, b) = (of_a[i][0], of_b[i][0]);
        sum_c += w * c[i];
        common += w * ((all - w) * c[i] - a * b);
        sum_a += w * a;
        sum_b += w * b;
    }
    for (i, &w) in weights.iter().enumerate() {
        let ([a, a2], [b, b2]) = (of_a[i], of_b[i]);
        let pairs = (all * (all - w * 2.0) - squares) * c[i] + (w * 4.0 - all) * c2[i] - w * sum_c;
        let own = a * (b2 + sum_b) + b * (a2 + sum_a) - (all + w * 2.0) * a * b;
        c[i] = (common + pairs + own) * 2.0;
    }
    // A row's weight also enters the other rows' A and B.
    for (axis, other) in cloud.axes.iter().zip([of_b, of_a]) {
        let sums = distances(axis, |i| {
            let (w, [first, second]) = (weights[i], other[i]);
            [w * (second - (all + w) * first), w * first * 2.0]
        });
        for ((out, &w), &[constant, slope]) in c.iter_mut().zip(weights).zip(&sums) {
            *out += (constant + w * slope) * 2.0;
        }
    }
    c
}

impl PlaneSum for DistanceCovariance {
    const ORDER: usize = 4;

    fn columns(&self) -> [usize; 2] {
        self.0
    }

    fn total(&self, plane: &Plane) -> Lanes {
        total(&Cloud::new(plane, self.0))
    }

    fn add_partials(&self, plane: &Plane, scale: Lanes, out: &mut [Lanes]) {
        let partials = partials(&Cloud::new(plane, self.0));
        out.iter_mut().zip(partials).for_each(|(out, partial)| *out += partial * scale);
    }
}
