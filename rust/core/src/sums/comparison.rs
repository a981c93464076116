//! g = 1{y1 > y2} and g = 1{y1 ≠ y2}, by a running sum of weights along sorted y. O(m).

use super::pairs::{PairSweep, Pairs};
use super::sweep::{Emit, Factors, Path, State};
use super::{Term, indicator};
use crate::data::Frame;
use crate::engine::Formula;
use crate::lanes::Lanes;
use crate::windows::Weights;

pub fn greater(column: usize) -> Term {
    Term::general(Formula::new([column], |[[y1], [y2]]| indicator(y1 > y2)))
        .with_fast(Pairs(Comparison { column, either_way: false }))
}

pub fn untied(column: usize) -> Term {
    Term::general(Formula::new([column], |[[y1], [y2]]| indicator(y1 != y2)).symmetric())
        .with_fast(Pairs(Comparison { column, either_way: true }))
}

struct Comparison {
    column: usize,
    either_way: bool,
}

impl PairSweep for Comparison {
    fn sorted_columns(&self) -> Vec<usize> {
        vec![self.column]
    }

    fn sweep(&self, weights: &Weights, factors: Factors, emit: &mut Emit) {
        let sorted = weights.frame.sorted(self.column);
        let ties = sorted.has_ties().then_some(&sorted.values[..]);
        Path { rows: &sorted.order, ties }.sweep(Passed(Lanes::ZERO), factors, weights, emit);
    }

    fn factors(&self) -> [Factors; 2] {
        let reversed = indicator(self.either_way);
        [[1.0, reversed], [reversed, 1.0]]
    }

    fn fixed_mean(&self, frame: &Frame) -> Option<f64> {
        (self.either_way && !frame.sorted(self.column).has_ties()).then_some(1.0)
    }
}

/// The weight of the rows passed.
pub struct Passed(pub Lanes);

impl State for Passed {
    fn clear(&mut self) {
        self.0 = Lanes::ZERO;
    }

    #[inline(always)]
    fn ask(&self, _position: usize) -> Lanes {
        self.0
    }

    #[inline(always)]
    fn tell(&mut self, _position: usize, weight: Lanes) {
        self.0 += weight;
    }
}
