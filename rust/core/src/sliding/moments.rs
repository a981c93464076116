//! The moments as functions of S(r, m) = Σ wʳ·dᵐ, where d is y less its value at some centre.

use std::ops::{Add, Div, Mul, Sub};

/// Real numbers, or the complex ones that carry a derivative.
pub trait Number:
    Copy
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Mul<f64, Output = Self>
{
}
impl Number for f64 {}
impl Number for num_complex::Complex64 {}

/// S(r, m).
pub trait Sums<T>: Fn(usize, usize) -> T + Copy {}
impl<T, F: Fn(usize, usize) -> T + Copy> Sums<T> for F {}

/// A function of a window that needs only `N` sums for each of `R` powers of the weights.
pub trait Moment<const N: usize, const R: usize> {
    const ORDER: usize = R;

    /// What one row adds to the sums, from its deviations in the two columns.
    #[inline(always)]
    fn monomials([d, _]: [f64; 2]) -> [f64; N] {
        let mut monomials = [1.0; N];
        (1..N).for_each(|m| monomials[m] = monomials[m - 1] * d);
        monomials
    }

    /// The sums after every deviation has grown by `by`.
    #[inline(always)]
    fn shifted(mut sums: [f64; N], [by, _]: [f64; 2]) -> [f64; N] {
        shift(&mut sums, 1, by);
        sums
    }

    /// Its value in a window, given the sums, the centre, and the total weight of the tuples.
    fn value(&self, window: usize, s: impl Sums<f64>, centre: f64, mass: f64) -> f64;
}

/// Turns the sums of 1, d, d², ..., which lie `stride` apart, into those of the powers of d + `by`.
#[inline(always)]
pub fn shift(sums: &mut [f64], stride: usize, by: f64) {
    for lowest in (stride..sums.len()).step_by(stride) {
        (lowest..sums.len()).rev().for_each(|m| sums[m] += by * sums[m - stride]);
    }
}

pub struct KishSize;
pub struct Mean;
pub struct Covariance;
/// Under flat weights only.
pub struct Correlation;
pub struct Third;
pub struct Fourth;

impl Moment<1, 2> for KishSize {
    const ORDER: usize = 1;

    #[inline(always)]
    fn value(&self, _: usize, s: impl Sums<f64>, _: f64, mass: f64) -> f64 {
        mass * mass / s(2, 0)
    }
}

impl Moment<2, 1> for Mean {
    #[inline(always)]
    fn value(&self, _: usize, s: impl Sums<f64>, centre: f64, mass: f64) -> f64 {
        centre + s(1, 1) / mass
    }
}

impl Moment<4, 2> for Covariance {
    #[inline(always)]
    fn monomials([a, b]: [f64; 2]) -> [f64; 4] {
        [1.0, a, b, a * b]
    }

    #[inline(always)]
    fn shifted([one, a, b, ab]: [f64; 4], [by_a, by_b]: [f64; 2]) -> [f64; 4] {
        [one, a + by_a * one, b + by_b * one, ab + by_a * (b + by_b * one) + by_b * a]
    }

    #[inline(always)]
    fn value(&self, _: usize, s: impl Sums<f64>, _: f64, mass: f64) -> f64 {
        total(2, s) / mass
    }
}

impl Moment<6, 2> for Correlation {
    #[inline(always)]
    fn monomials([a, b]: [f64; 2]) -> [f64; 6] {
        [1.0, a * b, a, b, a * a, b * b]
    }

    #[inline(always)]
    fn value(&self, _: usize, s: impl Sums<f64>, _: f64, _: f64) -> f64 {
        let spread = |m: usize| (s(1, 0) * s(1, m + 2) - s(1, m) * s(1, m)).sqrt();
        let ratio = (s(1, 0) * s(1, 1) - s(1, 2) * s(1, 3)) / (spread(2) * spread(3));
        // Rounding can take it just past ±1. Subtracting keeps an infinite ratio from looking valid.
        ratio - (ratio - ratio.clamp(-1.0, 1.0))
    }
}

impl Moment<4, 3> for Third {
    #[inline(always)]
    fn value(&self, _: usize, s: impl Sums<f64>, _: f64, mass: f64) -> f64 {
        total(3, s) / mass
    }
}

impl Moment<5, 4> for Fourth {
    #[inline(always)]
    fn value(&self, _: usize, s: impl Sums<f64>, _: f64, mass: f64) -> f64 {
        total(4, s) / mass
    }
}

/// The total weight of the tuples of distinct rows.
#[inline(always)]
pub fn mass<T: Number>(order: usize, s: impl Sums<T>) -> T {
    match order {
        1 => s(1, 0),
        2 => pairs(s, [(1, 0); 2]),
        3 => triples(s, [(1, 0); 3]),
        _ => quadruples(s, [(1, 0); 4]),
    }
}

/// The weighted sum of g for the moment of that order. At order 2 it is a covariance, and m counts
/// the sums of 1, a, b and a·b.
#[inline(always)]
pub fn total<T: Number>(order: usize, s: impl Sums<T>) -> T {
    match order {
        1 => s(1, 1),
        2 => s(1, 0) * s(1, 3) - s(1, 1) * s(1, 2),
        3 => {
            let sum = |[a, b, c]: [usize; 3]| triples(s, [(1, a), (1, b), (1, c)]);
            sum([3, 0, 0]) - sum([2, 1, 0]) * 3.0 + sum([1, 1, 1]) * 2.0
        }
        _ => {
            let sum = |[a, b, c, d]: [usize; 4]| quadruples(s, [(1, a), (1, b), (1, c), (1, d)]);
            let even = sum([4, 0, 0, 0]) + sum([2, 1, 1, 0]) * 6.0;
            even - sum([3, 1, 0, 0]) * 4.0 - sum([1, 1, 1, 1]) * 3.0
        }
    }
}

/// The (r, m) of one argument of a product. Sums of products over distinct rows let the first
/// argument run free, and then take out the tuples in which it meets another.
type Factor = (usize, usize);

#[inline(always)]
fn met(a: Factor, b: Factor) -> Factor {
    (a.0 + b.0, a.1 + b.1)
}

#[inline(always)]
fn pairs<T: Number>(s: impl Sums<T>, [a, b]: [Factor; 2]) -> T {
    s(a.0, a.1) * s(b.0, b.1) - s(a.0 + b.0, a.1 + b.1)
}

#[inline(always)]
fn triples<T: Number>(s: impl Sums<T>, [a, b, c]: [Factor; 3]) -> T {
    s(a.0, a.1) * pairs(s, [b, c]) - pairs(s, [met(a, b), c]) - pairs(s, [b, met(a, c)])
}

#[inline(always)]
fn quadruples<T: Number>(s: impl Sums<T>, [a, b, c, d]: [Factor; 4]) -> T {
    let repeated = triples(s, [met(a, b), c, d])
        + triples(s, [b, met(a, c), d])
        + triples(s, [b, c, met(a, d)]);
    s(a.0, a.1) * triples(s, [b, c, d]) - repeated
}
