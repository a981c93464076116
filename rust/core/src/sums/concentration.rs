//! g = (a1 − a2)·s(b1 − b2), by running sums of a along sorted b. O(m).

use super::pairs::{PairSweep, Pairs};
use super::sweep::{Emit, Factors, Path, State};
use super::{Term, sign};
use crate::data::gather;
use crate::engine::Formula;
use crate::lanes::Lanes;
use crate::windows::Weights;

pub fn term(a: usize, b: usize) -> Term {
    let g = Formula::new([a, b], |[[a1, b1], [a2, b2]]| (a1 - a2) * sign(b1, b2));
    Term::general(g.symmetric()).with_fast(Pairs(Concentration { a, b }))
}

struct Concentration {
    a: usize,
    b: usize,
}

impl PairSweep for Concentration {
    fn sorted_columns(&self) -> Vec<usize> {
        vec![self.b]
    }

    fn sweep(&self, weights: &Weights, factors: Factors, emit: &mut Emit) {
        let sorted = weights.frame.sorted(self.b);
        let state = Differences {
            a: &gather(&weights.frame.y(self.a), &sorted.order),
            centre: weights.anchor_values(self.a),
            weight: Lanes::ZERO,
            total: Lanes::ZERO,
        };
        let ties = sorted.has_ties().then_some(&sorted.values[..]);
        Path { rows: &sorted.order, ties }.sweep(state, factors, weights, emit);
    }

    fn factors(&self) -> [Factors; 2] {
        [[1.0, -1.0]; 2]
    }
}

/// The weight passed, and its total of a − centre.
struct Differences<'a> {
    a: &'a [f64],
    centre: Lanes,
    weight: Lanes,
    total: Lanes,
}

impl State for Differences<'_> {
    fn clear(&mut self) {
        (self.weight, self.total) = (Lanes::ZERO, Lanes::ZERO);
    }

    #[inline(always)]
    fn ask(&self, position: usize) -> Lanes {
        self.weight * (Lanes::splat(self.a[position]) - self.centre) - self.total
    }

    #[inline(always)]
    fn tell(&mut self, position: usize, weight: Lanes) {
        self.weight += weight;
        self.total += weight * (Lanes::splat(self.a[position]) - self.centre);
    }
}
