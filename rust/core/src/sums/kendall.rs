//! g = s(a1 − a2)·s(b1 − b2), by a sweep along one column with a tree over the other. O(m log m).

use super::pairs::{PairSweep, Pairs};
use super::sweep::{Emit, Factors, SIGNS};
use super::tree::Ranks;
use super::{Term, sign};
use crate::engine::Formula;
use crate::lanes::Lanes;
use crate::parallel;
use crate::windows::Weights;

pub fn term(a: usize, b: usize) -> Term {
    let g = Formula::new([a, b], |[[a1, b1], [a2, b2]]| sign(a1, a2) * sign(b1, b2));
    Term::general(g.symmetric()).with_fast(Pairs(Kendall { columns: [a, b] }))
}

struct Kendall {
    columns: [usize; 2],
}

impl Kendall {
    fn ranks(&self, weights: &Weights) -> Ranks {
        Ranks::either_way(self.columns.map(|column| weights.frame.ranked(column)))
    }
}

impl PairSweep for Kendall {
    fn sorted_columns(&self) -> Vec<usize> {
        self.columns.to_vec()
    }

    fn sweep(&self, weights: &Weights, factors: Factors, emit: &mut Emit) {
        let ranks = self.ranks(weights);
        for phase in ranks.phases() {
            let (path, tree) = ranks.phase::<1>(phase, SIGNS);
            path.sweep(tree, factors, weights, emit);
        }
    }

    /// The phases run side by side, so that even a single query keeps two threads busy.
    fn total_upwards(&self, weights: &Weights) -> Lanes {
        let ranks = self.ranks(weights);
        let total = |phase| {
            let (path, tree) = ranks.phase::<1>(phase, SIGNS);
            path.total(tree, true, weights).1
        };
        parallel::map(ranks.phases(), total).into_iter().fold(Lanes::ZERO, |sum, part| sum + part)
    }

    fn factors(&self) -> [Factors; 2] {
        [SIGNS; 2]
    }
}
