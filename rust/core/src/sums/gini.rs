//! g = |y1 − y2|, by adding up the gaps between neighbours in sorted y. O(m).

use std::ops::Range;

use super::Term;
use super::l_moments::linear_in_gaps;
use super::pairs::{PairSweep, Pairs};
use super::sweep::{Emit, Factors, Path, State, Step};
use crate::engine::Formula;
use crate::lanes::{Fused, Lanes};
use crate::windows::Weights;

pub fn term(column: usize, diagonal: bool) -> Term {
    let general = Term::general(Formula::new([column], |[[y1], [y2]]| (y1 - y2).abs()).symmetric());
    // On the diagonal it is twice the second L-moment, whose derivatives take less memory.
    if diagonal {
        general.with_fast(linear_in_gaps(column, [1.0]))
    } else {
        general.with_fast(Pairs(Gini { column }))
    }
}

struct Gini {
    column: usize,
}

impl PairSweep for Gini {
    fn sorted_columns(&self) -> Vec<usize> {
        vec![self.column]
    }

    fn sweep(&self, weights: &Weights, factors: Factors, emit: &mut Emit) {
        let sorted = weights.frame.sorted(self.column);
        let state =
            Distances { y: &sorted.values, last: 0.0, weight: Lanes::ZERO, total: Lanes::ZERO };
        // Tied rows are a gap of zero apart, so they need no care.
        Path { ties: None, ..Path::along(&sorted) }.sweep(state, factors, weights, emit);
    }
}

/// The weight passed, and its weighted distance from the last value. Only gaps enter, so an
/// offset in y costs no precision.
struct Distances<'a> {
    y: &'a [f64],
    last: f64,
    weight: Lanes,
    total: Lanes,
}

impl State for Distances<'_> {
    fn start(&mut self, _: Range<usize>) {
        (self.weight, self.total) = (Lanes::ZERO, Lanes::ZERO);
    }

    #[inline(always)]
    fn step(&mut self, position: usize, weight: Lanes, _: Step, _: Fused) -> Lanes {
        self.total += self.weight * (self.y[position] - self.last).abs();
        self.last = self.y[position];
        self.weight += weight;
        self.total
    }
}
