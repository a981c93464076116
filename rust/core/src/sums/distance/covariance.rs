//! The distance covariance of two columns on the diagonal. O(m log m).
//!
//! g = |a1 − a2|·(|b1 − b2| − 2·|b1 − b3| + |b3 − b4|). For a row i, let A, B and C be the sums
//! over j of w_j times |a_i − a_j|, |b_i − b_j| and their product, and A′, B′ and C′ the same with
//! w_j². With W = Σw and Q = Σw², taking out the tuples that repeat a row leaves
//!
//! ```text
//! Σ w·[(W² − Q − 2·W·w)·C + 2·w·C′ − 2·(W + w)·A·B + 2·(A′·B + A·B′)] + Σ w·A · Σ w·B.
//! ```

use multiversion::multiversion;

use super::dominant::{Corner, for_corners};
use crate::lanes::{Lanes, summarise};
use crate::sums::regions::{Plane, PlaneSum, Scan, Side, Split, Sums};

pub struct DistanceCovariance(pub [usize; 2]);

/// One column at the plane's positions, as each window sees it.
struct Axis<'a> {
    y: Vec<f64>,
    /// The positions by increasing y.
    order: &'a [u32],
    /// The second lowest and second highest y with weight. How far the extremes lie beyond them
    /// makes no difference to the sum, so they are moved in, and one outlier costs no digits.
    range: [Lanes; 2],
    centre: Lanes,
}

impl<'a> Axis<'a> {
    fn new(plane: &Plane, column: usize, order: &'a [u32]) -> Self {
        let y = plane.values(column);
        let second = |lane: usize, order: &mut dyn Iterator<Item = &u32>| {
            let mut weighted = order.filter(|&&i| plane.weights[i as usize][lane] != 0.0);
            weighted.nth(1).map_or(0.0, |&i| y[i as usize])
        };
        let low = Lanes::from_fn(|lane| second(lane, &mut order.iter()));
        let high = Lanes::from_fn(|lane| second(lane, &mut order.iter().rev()));
        let centre = plane.anchor_values(column).max(low).min(high);
        Self { y, order, range: [low, high], centre }
    }

    #[inline(always)]
    fn at(&self, position: usize) -> Lanes {
        Lanes::splat(self.y[position]).max(self.range[0]).min(self.range[1]) - self.centre
    }
}

/// For each position i, the sums over j of |y_i − y_j| times each of `weights(j)`.
#[multiversion(targets("x86_64+avx2"))]
fn distances<F: Fn(usize) -> [Lanes; 2]>(axis: &Axis, weights: F) -> Vec<[Lanes; 2]> {
    // Σw and Σw·y over the rows above, less those over the rows below.
    let (mut balance, mut moment) = ([Lanes::ZERO; 2], [Lanes::ZERO; 2]);
    let mut out = Vec::with_capacity(axis.y.len());
    for position in 0..axis.y.len() {
        let (y, weights) = (axis.at(position), weights(position));
        for k in 0..2 {
            balance[k] += weights[k];
            moment[k] += weights[k] * y;
        }
        out.push(weights);
    }
    for &position in axis.order {
        let (y, out) = (axis.at(position as usize), &mut out[position as usize]);
        for k in 0..2 {
            let twice = out[k] * 2.0;
            out[k] = moment[k] - balance[k] * y;
            balance[k] -= twice;
            moment[k] -= twice * y;
        }
    }
    out
}

/// A row, with its sum of weight·|Δa|·|Δb| over the rows that it has been shown.
#[derive(Clone, Copy)]
struct Product {
    a: Lanes,
    b: Lanes,
    weight: Lanes,
    sum: Lanes,
}

impl Product {
    /// Σ weight·Δa·Δb over some rows, from the total of their items.
    #[inline(always)]
    fn against(&self, [one, a, b, ab]: [Lanes; 4]) -> Lanes {
        (one * self.b - b) * self.a + (ab - a * self.b)
    }
}

impl Scan for Product {
    type State = Self;
    type Total = Sums<4>;

    #[inline(always)]
    fn item(row: &Self, _: Lanes, _: Side) -> Sums<4> {
        let weighted_a = row.weight * row.a;
        Sums([row.weight, weighted_a, row.weight * row.b, weighted_a * row.b])
    }

    #[inline(always)]
    fn visit(row: &mut Self, _: Lanes, side: Side, Split { below, above, .. }: Split<Sums<4>>) {
        row.sum += (row.against(below.0) - row.against(above.0)) * side.sign();
    }
}

/// The rows of a plane under one set of weights.
struct Cloud<'a> {
    plane: &'a Plane<'a>,
    axes: &'a [Axis<'a>; 2],
    weights: &'a [Lanes],
}

impl Cloud<'_> {
    /// [A, A′] and [B, B′] at each position.
    #[inline(always)]
    fn margins(&self) -> [Vec<[Lanes; 2]>; 2] {
        let powers = |i: usize| [self.weights[i], self.weights[i] * self.weights[i]];
        self.axes.each_ref().map(|axis| distances(axis, powers))
    }
}

/// C, or C′ if `squared`, over the rows on the given sides of each position.
#[multiversion(targets("x86_64+avx2"))]
fn products(cloud: &Cloud, squared: bool, sides: &[Side]) -> Vec<Lanes> {
    let ([a, b], mut rows) = (cloud.axes, Vec::with_capacity(cloud.weights.len()));
    for (i, &w) in cloud.weights.iter().enumerate() {
        let weight = if squared { w * w } else { w };
        rows.push(Product { a: a.at(i), b: b.at(i), weight, sum: Lanes::ZERO });
    }
    cloud.plane.scan_sides::<Product>(&mut rows, sides);
    rows.iter().map(|row| row.sum).collect()
}

/// C and C′ enter only through sums that are symmetric in a pair, so one side of each row will do.
#[multiversion(targets("x86_64+avx2"))]
fn total(cloud: &Cloud) -> Lanes {
    let (_, all, squares) = summarise(cloud.weights);
    let [c, c2] = [false, true].map(|squared| products(cloud, squared, &[Side::Left]));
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
#[multiversion(targets("x86_64+avx2"))]
fn partials(cloud: &Cloud) -> Vec<Lanes> {
    let (weights, (_, all, squares)) = (cloud.weights, summarise(cloud.weights));
    let [mut c, c2] = [false, true].map(|squared| products(cloud, squared, &Side::BOTH));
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

impl DistanceCovariance {
    fn for_clouds(&self, plane: &Plane, mut visit: impl FnMut(&Cloud, Corner)) {
        let ([a, b], across) = (self.0, (0..plane.len() as u32).collect::<Vec<_>>());
        let axes = &[Axis::new(plane, a, &across), Axis::new(plane, b, &plane.by_height)];
        for_corners(&plane.weights, |weights, corner| {
            visit(&Cloud { plane, axes, weights }, corner)
        });
    }
}

impl PlaneSum for DistanceCovariance {
    fn columns(&self) -> [usize; 2] {
        self.0
    }

    fn total(&self, plane: &Plane) -> Lanes {
        let mut sum = Lanes::ZERO;
        self.for_clouds(plane, |cloud, corner| sum += total(cloud) * corner.share());
        sum
    }

    fn partials(&self, plane: &Plane) -> Vec<Lanes> {
        let mut sums = vec![Lanes::ZERO; plane.len()];
        self.for_clouds(plane, |cloud, corner| corner.add_partials(&partials(cloud), &mut sums));
        sums
    }
}
