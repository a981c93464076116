//! The moments as functions of S(r, m) = Σ wʳ·dᵐ, where d is y less its value at some centre.

/// A g that is a polynomial, and so needs only `N` sums for each power of the weights.
pub trait Moment<const N: usize> {
    const ORDER: usize;
    /// The highest r that `mean` asks for.
    const POWERS: usize = Self::ORDER;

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
        for lowest in 1..N {
            (lowest..N).rev().for_each(|m| sums[m] += by * sums[m - 1]);
        }
        sums
    }

    /// The weighted mean of g, given the sums, the centre, and the total weight of the tuples.
    fn mean(s: impl Fn(usize, usize) -> f64 + Copy, centre: f64, mass: f64) -> f64;

    /// The total weight of the tuples of distinct rows.
    #[inline(always)]
    fn mass(s: impl Fn(usize, usize) -> f64 + Copy) -> f64 {
        match Self::ORDER {
            1 => s(1, 0),
            2 => pairs(s, [(1, 0); 2]),
            3 => triples(s, [(1, 0); 3]),
            _ => quadruples(s, [(1, 0); 4]),
        }
    }
}

pub struct KishSize;
pub struct Mean;
pub struct Covariance;
pub struct Third;
pub struct Fourth;

impl Moment<1> for KishSize {
    const ORDER: usize = 1;
    const POWERS: usize = 2;

    #[inline(always)]
    fn mean(s: impl Fn(usize, usize) -> f64, _: f64, mass: f64) -> f64 {
        mass * mass / s(2, 0)
    }
}

impl Moment<2> for Mean {
    const ORDER: usize = 1;

    #[inline(always)]
    fn mean(s: impl Fn(usize, usize) -> f64, centre: f64, mass: f64) -> f64 {
        centre + s(1, 1) / mass
    }
}

/// Its sums are those of 1, a, b and a·b.
impl Moment<4> for Covariance {
    const ORDER: usize = 2;

    #[inline(always)]
    fn monomials([a, b]: [f64; 2]) -> [f64; 4] {
        [1.0, a, b, a * b]
    }

    #[inline(always)]
    fn shifted([one, a, b, ab]: [f64; 4], [by_a, by_b]: [f64; 2]) -> [f64; 4] {
        [one, a + by_a * one, b + by_b * one, ab + by_a * (b + by_b * one) + by_b * a]
    }

    #[inline(always)]
    fn mean(s: impl Fn(usize, usize) -> f64, _: f64, mass: f64) -> f64 {
        (s(1, 0) * s(1, 3) - s(1, 1) * s(1, 2)) / mass
    }
}

impl Moment<4> for Third {
    const ORDER: usize = 3;

    #[inline(always)]
    fn mean(s: impl Fn(usize, usize) -> f64 + Copy, _: f64, mass: f64) -> f64 {
        let sum = |[a, b, c]: [usize; 3]| triples(s, [(1, a), (1, b), (1, c)]);
        (sum([3, 0, 0]) - 3.0 * sum([2, 1, 0]) + 2.0 * sum([1, 1, 1])) / mass
    }
}

impl Moment<5> for Fourth {
    const ORDER: usize = 4;

    #[inline(always)]
    fn mean(s: impl Fn(usize, usize) -> f64 + Copy, _: f64, mass: f64) -> f64 {
        let sum = |[a, b, c, d]: [usize; 4]| quadruples(s, [(1, a), (1, b), (1, c), (1, d)]);
        let even = sum([4, 0, 0, 0]) + 6.0 * sum([2, 1, 1, 0]);
        (even - 4.0 * sum([3, 1, 0, 0]) - 3.0 * sum([1, 1, 1, 1])) / mass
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
fn pairs(s: impl Fn(usize, usize) -> f64, [a, b]: [Factor; 2]) -> f64 {
    s(a.0, a.1) * s(b.0, b.1) - s(a.0 + b.0, a.1 + b.1)
}

#[inline(always)]
fn triples(s: impl Fn(usize, usize) -> f64 + Copy, [a, b, c]: [Factor; 3]) -> f64 {
    s(a.0, a.1) * pairs(s, [b, c]) - pairs(s, [met(a, b), c]) - pairs(s, [b, met(a, c)])
}

#[inline(always)]
fn quadruples(s: impl Fn(usize, usize) -> f64 + Copy, [a, b, c, d]: [Factor; 4]) -> f64 {
    let repeated = triples(s, [met(a, b), c, d])
        + triples(s, [b, met(a, c), d])
        + triples(s, [b, c, met(a, d)]);
    s(a.0, a.1) * triples(s, [b, c, d]) - repeated
}
