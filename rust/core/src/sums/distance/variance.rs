//! The distance covariance of a column with itself. O(m).
//!
//! Over the 24 orders of four rows, g adds up to 16 times the square of their middle gap.

use crate::lanes::Lanes;
use crate::sums::sorted_tuples::Subsets;

#[derive(Clone, Copy, Default)]
pub struct MiddleGap {
    rows: Lanes,
    /// The weight of the pairs, times the powers 0, 1 and 2 of the gap since their second row.
    pairs: [Lanes; 3],
    /// The weight of the triples, times the square of their second gap.
    triples: Lanes,
}

impl Subsets for MiddleGap {
    #[inline(always)]
    fn advance(&mut self, gap: f64) {
        let [weight, first, second] = self.pairs;
        let moved = first + weight * gap;
        self.pairs = [weight, moved, second + (first + moved) * gap];
    }

    #[inline(always)]
    fn take(&mut self, weight: Lanes) -> Lanes {
        let ending = self.triples * 16.0;
        self.triples += self.pairs[2] * weight;
        self.pairs[0] += self.rows * weight;
        self.rows += weight;
        ending
    }

    #[inline(always)]
    fn join(&self, other: &Self) -> Lanes {
        let inside = self.pairs[2] * other.rows + self.rows * other.pairs[2];
        (self.triples + other.triples + inside) * 16.0
    }
}
