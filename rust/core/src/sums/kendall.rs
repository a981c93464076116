//! g = s(a1 − a2)·s(b1 − b2), by a sweep along one column with a tree over the other. O(m log m).

use std::ops::Range;

use multiversion::multiversion;

use super::Term;
use super::pairs::{PairSweep, Pairs};
use super::signs::sign;
use super::sweep::{Emit, Factors, SIGNS, State, Step, Steps};
use super::tree::{Ranks, Tree};
use crate::engine::Formula;
use crate::lanes::{CHUNK, Fused, Lanes};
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
        debug_assert_eq!(factors[0], -factors[1]);
        let ranks = self.ranks(weights);
        for phase in ranks.phases() {
            let (path, tree) = ranks.phase::<1>(phase, SIGNS);
            if path.ties.is_some() {
                path.sweep(tree, factors, weights, emit);
            } else {
                let state = BothSides { tree, rows: path.rows, weights, halves: Vec::new() };
                path.sweep(state, [2.0 * factors[0], 0.0], weights, emit);
            }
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

/// Spares the walk down a path without ties. The rows after a row are all the others less those
/// before it, so its answer from both walks is twice that from the walk up, less that from them all.
struct BothSides<'a> {
    tree: Tree<'a, 1>,
    rows: &'a [u32],
    weights: &'a Weights<'a>,
    /// For each leaf, half the answer from the whole group.
    halves: Vec<Lanes>,
}

impl State for BothSides<'_> {
    fn start(&mut self, group: Range<usize>) {
        self.tree.start(group.clone());
        find_halves(self, group);
    }

    #[inline(always)]
    fn step(&mut self, position: usize, weight: Lanes, step: Step, fused: Fused) -> Lanes {
        self.tree.step(position, weight, step, fused) - self.halves[self.tree.leaf(position)]
    }

    #[inline(always)]
    fn take_untied<const STORE: bool>(
        &mut self,
        steps: &Steps,
        answers: &mut [Lanes],
    ) -> Option<Lanes> {
        let total = self.tree.take_untied::<STORE>(steps, answers)?;
        for (answer, position) in answers.iter_mut().zip(steps.positions.clone()) {
            *answer -= self.halves[self.tree.leaf(position)];
        }
        Some(total)
    }
}

/// The weight of the lower leaves less that of the higher. A leaf's own enters no subtraction.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn find_halves(state: &mut BothSides, group: Range<usize>) {
    let BothSides { tree, rows, weights, halves } = state;
    // The weight of each leaf follows its half, and then room for a chunk of weights.
    let n_leaves = tree.n_leaves();
    halves.resize(2 * n_leaves + CHUNK, Lanes::ZERO);
    let (halves, rest) = halves.split_at_mut(n_leaves);
    let (leaves, buffer) = rest.split_at_mut(n_leaves);
    for positions in weights.frame.chunks(group) {
        for (&weight, position) in
            weights.fill(&rows[positions.clone()], buffer).iter().zip(positions)
        {
            leaves[tree.leaf(position)] += weight;
        }
    }
    let (mut lower, mut higher) = (Lanes::ZERO, Lanes::ZERO);
    for (half, &leaf) in halves.iter_mut().zip(&*leaves) {
        *half = lower;
        lower += leaf;
    }
    for (half, leaf) in halves.iter_mut().zip(leaves).rev() {
        *half = (*half - higher) * 0.5;
        higher += std::mem::take(leaf);
    }
}
