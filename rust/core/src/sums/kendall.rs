//! g = s(a1 − a2)·s(b1 − b2), by a sweep along one column with a tree over the other. O(m log m).

use std::sync::Arc;

use super::digits::{Phase, phases};
use super::pairs::{PairSweep, Pairs, weighted_total};
use super::sweep::{Emit, Factors, Path, State};
use super::{Term, sign};
use crate::data::{Frame, Ranked, gather, scatter};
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

impl PairSweep for Kendall {
    fn sorted_columns(&self) -> Vec<usize> {
        self.columns.to_vec()
    }

    fn sweep(&self, weights: &Weights, factors: Factors, emit: &mut Emit) {
        let ranks = Ranks::new(weights.frame, self.columns);
        phases(ranks.n_keys).for_each(|phase| ranks.sweep(phase, weights, factors, emit));
    }

    /// The phases run side by side, so that even a single query keeps two threads busy.
    fn total_upwards(&self, weights: &Weights) -> Lanes {
        let ranks = Ranks::new(weights.frame, self.columns);
        let total = |phase| weighted_total(|emit| ranks.sweep(phase, weights, [1.0, 0.0], emit));
        parallel::map(phases(ranks.n_keys), total)
            .into_iter()
            .fold(Lanes::ZERO, |sum, part| sum + part)
    }

    fn factors(&self) -> [Factors; 2] {
        [[1.0, -1.0]; 2]
    }
}

/// The rows in the order of one column, with their ranks among the other's distinct values.
struct Ranks {
    along: Arc<Ranked>,
    keys: Vec<u32>,
    n_keys: usize,
}

impl Ranks {
    fn new(frame: &Frame, columns: [usize; 2]) -> Self {
        let mut columns = columns.map(|column| frame.sorted(column));
        // The column with fewer distinct values needs the smaller tree.
        columns.sort_by_key(|column| column.n_distinct);
        let [across, along] = columns;
        let keys = gather(&across.levels(), &along.order);
        Self { along, keys, n_keys: across.n_distinct }
    }

    fn sweep(&self, phase: Phase, weights: &Weights, factors: Factors, emit: &mut Emit) {
        let mut nodes = Vec::new();
        let mut sweep = |rows: &[u32], keys: &[u32], ties: Option<&[f64]>| {
            Path { rows, ties }.sweep(
                Tree { nodes: &mut nodes, keys, phase },
                factors,
                weights,
                emit,
            );
        };
        let ties = self.along.has_ties().then_some(&self.along.values[..]);
        let Some((places, groups)) = phase.group(&self.keys, self.n_keys) else {
            return sweep(&self.along.order, &self.keys, ties);
        };
        let (rows, keys) = (scatter(&self.along.order, &places), scatter(&self.keys, &places));
        let ties = ties.map(|values| scatter(values, &places));
        for group in groups {
            sweep(
                &rows[group.clone()],
                &keys[group.clone()],
                ties.as_ref().map(|ties| &ties[group]),
            );
        }
    }
}

/// The weight under each node of a four-way tree, siblings side by side and the root's first.
/// A row's own branch is never read, so ties count as exactly zero.
struct Tree<'a> {
    nodes: &'a mut Vec<[Lanes; 4]>,
    keys: &'a [u32],
    phase: Phase,
}

/// The weight of the siblings below `digit`, less that of those above.
#[inline(always)]
fn balance(siblings: &[Lanes; 4], digit: usize) -> Lanes {
    static SIGNS: [[f64; 2]; 4] = [[-1.0, -1.0], [1.0, -1.0], [-1.0, 1.0], [1.0, 1.0]];
    let [twin, cousins] = SIGNS[digit];
    siblings[digit ^ 1] * twin + (siblings[digit ^ 2] + siblings[digit ^ 3]) * cousins
}

impl State for Tree<'_> {
    fn clear(&mut self) {
        self.nodes.clear();
        self.nodes.resize(self.phase.tree_len(), [Lanes::ZERO; 4]);
    }

    #[inline(always)]
    fn ask(&self, position: usize) -> Lanes {
        let mut answer = Lanes::ZERO;
        for (node, digit) in self.phase.descend(self.keys[position]) {
            answer += balance(&self.nodes[node], digit);
        }
        answer
    }

    #[inline(always)]
    fn tell(&mut self, position: usize, weight: Lanes) {
        for (node, digit) in self.phase.descend(self.keys[position]) {
            self.nodes[node][digit] += weight;
        }
    }

    #[inline(always)]
    fn ask_and_tell(&mut self, position: usize, weight: Lanes) -> Lanes {
        let (mut answer, steps, nodes) =
            (Lanes::ZERO, self.phase.descend(self.keys[position]), &mut self.nodes[..]);
        for (node, digit) in steps {
            let siblings = &mut nodes[node];
            answer += balance(siblings, digit);
            siblings[digit] += weight;
        }
        answer
    }
}
