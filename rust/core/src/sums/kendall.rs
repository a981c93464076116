//! g = s(a1 − a2)·s(b1 − b2), by a sweep along one column with a tree over the other. O(m log m).
//!
//! A tree over all the ranks would outgrow the cache, so they are split into digits. Each pair is
//! counted in the phase that holds the first digit on which its ranks differ, and each phase
//! sweeps the rows that agree on the earlier digits with a small tree.

use std::sync::Arc;

use super::pairs::{PairSweep, Pairs, weighted_total};
use super::sweep::{Emit, Factors, Path, State};
use super::{Term, sign};
use crate::data::{Frame, Ranked, counting_sort, gather, scatter};
use crate::engine::Formula;
use crate::lanes::Lanes;
use crate::parallel;
use crate::windows::Weights;

/// Base-4 digits in a phase. A tree of this depth takes 350 kB.
const MAX_DEPTH: u32 = 6;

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
        ranks.phases().for_each(|phase| ranks.sweep(phase, weights, factors, emit));
    }

    /// The phases run side by side, so that even a single query keeps two threads busy.
    fn total_upwards(&self, weights: &Weights) -> Lanes {
        let ranks = Ranks::new(weights.frame, self.columns);
        let total = |phase| weighted_total(|emit| ranks.sweep(phase, weights, [1.0, 0.0], emit));
        parallel::map(ranks.phases(), total).into_iter().fold(Lanes::ZERO, |sum, part| sum + part)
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

/// `depth` digits of the keys, above their `shift` lowest bits.
#[derive(Clone, Copy)]
struct Phase {
    shift: u32,
    depth: u32,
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

    fn phases(&self) -> impl Iterator<Item = Phase> + use<> {
        let mut digits = self.n_keys.next_power_of_two().ilog2().div_ceil(2);
        (1..=digits.div_ceil(MAX_DEPTH)).rev().map(move |remaining| {
            let depth = digits.div_ceil(remaining);
            digits -= depth;
            Phase { shift: 2 * digits, depth }
        })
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
        let earlier = phase.shift + 2 * phase.depth;
        let n_groups = ((self.n_keys - 1) >> earlier) + 1;
        if n_groups == 1 {
            return sweep(&self.along.order, &self.keys, ties);
        }
        let mut places: Vec<u32> = self.keys.iter().map(|key| key >> earlier).collect();
        let starts = counting_sort(&mut places, n_groups);
        let (rows, keys) = (scatter(&self.along.order, &places), scatter(&self.keys, &places));
        let ties = ties.map(|values| scatter(values, &places));
        for group in starts.windows(2).map(|ends| ends[0] as usize..ends[1] as usize) {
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

impl Tree<'_> {
    /// The siblings that a row passes on its way down, and which of them it takes.
    #[inline(always)]
    fn descend(&self, position: usize) -> impl Iterator<Item = (usize, usize)> + use<> {
        let mut digits = (self.keys[position] >> self.phase.shift) << (32 - 2 * self.phase.depth);
        let mut next = 0;
        (0..self.phase.depth).map(move |_| {
            let step = (next, (digits >> 30) as usize);
            (next, digits) = (4 * next + 1 + step.1, digits << 2);
            step
        })
    }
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
        self.nodes.resize((1 << (2 * self.phase.depth)) / 3, [Lanes::ZERO; 4]);
    }

    #[inline(always)]
    fn ask(&self, position: usize) -> Lanes {
        let mut answer = Lanes::ZERO;
        for (node, digit) in self.descend(position) {
            answer += balance(&self.nodes[node], digit);
        }
        answer
    }

    #[inline(always)]
    fn tell(&mut self, position: usize, weight: Lanes) {
        for (node, digit) in self.descend(position) {
            self.nodes[node][digit] += weight;
        }
    }

    #[inline(always)]
    fn ask_and_tell(&mut self, position: usize, weight: Lanes) -> Lanes {
        let (mut answer, steps, nodes) = (Lanes::ZERO, self.descend(position), &mut self.nodes[..]);
        for (node, digit) in steps {
            let siblings = &mut nodes[node];
            answer += balance(siblings, digit);
            siblings[digit] += weight;
        }
        answer
    }
}
