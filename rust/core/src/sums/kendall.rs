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

impl Kendall {
    fn ranks(&self, frame: &Frame) -> Ranks {
        let mut columns = self.columns.map(|column| frame.sorted(column));
        // The column with fewer distinct values needs the smaller tree.
        columns.sort_by_key(|column| column.n_distinct);
        let [across, along] = columns;
        let tied = along.has_ties();
        Ranks::new(along, &across, tied)
    }
}

impl PairSweep for Kendall {
    fn sorted_columns(&self) -> Vec<usize> {
        self.columns.to_vec()
    }

    fn sweep(&self, weights: &Weights, factors: Factors, emit: &mut Emit) {
        let ranks = self.ranks(weights.frame);
        ranks.phases().for_each(|phase| ranks.sweep(phase, weights, factors, emit));
    }

    /// The phases run side by side, so that even a single query keeps two threads busy.
    fn total_upwards(&self, weights: &Weights) -> Lanes {
        let ranks = self.ranks(weights.frame);
        let total = |phase| weighted_total(|emit| ranks.sweep(phase, weights, [1.0, 0.0], emit));
        parallel::map(ranks.phases(), total).into_iter().fold(Lanes::ZERO, |sum, part| sum + part)
    }

    fn factors(&self) -> [Factors; 2] {
        [[1.0, -1.0]; 2]
    }
}

/// The rows in the order of one column, with their ranks among the other's distinct values.
pub struct Ranks {
    along: Arc<Ranked>,
    keys: Vec<u32>,
    n_keys: usize,
    /// Whether the paths carry the values of `along`, which mark its ties.
    with_values: bool,
}

impl Ranks {
    pub fn new(along: Arc<Ranked>, across: &Ranked, with_values: bool) -> Self {
        let keys = gather(&across.levels(), &along.order);
        Self { along, keys, n_keys: across.n_distinct, with_values }
    }

    pub fn phases(&self) -> impl Iterator<Item = Phase> {
        phases(self.n_keys)
    }

    /// Calls `visit` with the path and the tree of each group of rows that a phase compares.
    pub fn for_groups(&self, phase: Phase, mut visit: impl FnMut(Path<f64>, Tree)) {
        let mut nodes = Vec::new();
        let mut visit = |rows: &[u32], keys: &[u32], ties: Option<&[f64]>| {
            visit(Path { rows, ties }, Tree { nodes: &mut nodes, keys, phase });
        };
        let ties = self.with_values.then_some(&self.along.values[..]);
        let Some((places, groups)) = phase.group(&self.keys, self.n_keys) else {
            return visit(&self.along.order, &self.keys, ties);
        };
        let (rows, keys) = (scatter(&self.along.order, &places), scatter(&self.keys, &places));
        let ties = ties.map(|values| scatter(values, &places));
        for group in groups {
            visit(
                &rows[group.clone()],
                &keys[group.clone()],
                ties.as_ref().map(|ties| &ties[group]),
            );
        }
    }

    fn sweep(&self, phase: Phase, weights: &Weights, factors: Factors, emit: &mut Emit) {
        self.for_groups(phase, |path, tree| path.sweep(tree, factors, weights, emit));
    }
}

/// The weight under each node of a four-way tree, siblings side by side and the root's first.
/// A row's own branch is never read, so ties count as exactly zero.
pub struct Tree<'a> {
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
