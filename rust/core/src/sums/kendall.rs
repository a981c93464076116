//! g = s(a1 − a2)·s(b1 − b2), by a sweep along one column with a tree over the other. O(m log m).
//!
//! A tree over all the ranks would outgrow the cache, so they are split into digits. Each pair is
//! counted in the phase that holds the first digit on which its ranks differ, and each phase
//! sweeps the rows that agree on the earlier digits with a small tree.

use super::pairs::{PairSweep, Pairs};
use super::sweep::{Emit, Factors, Path, State};
use super::{Term, sign};
use crate::data::{counting_sort, scatter};
use crate::engine::Formula;
use crate::lanes::Lanes;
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
        let mut columns = self.columns.map(|column| weights.frame.sorted(column));
        // The column with fewer distinct values needs the smaller tree.
        columns.sort_by_key(|column| column.n_distinct);
        let [across, along] = &columns;
        let levels = across.levels();
        let keys: Vec<u32> = along.order.iter().map(|&row| levels[row as usize]).collect();
        let (mut rows, mut grouped_keys, mut values) = (levels, Vec::new(), Vec::new());

        let mut digits = across.n_distinct.next_power_of_two().ilog2().div_ceil(2);
        let mut nodes = Vec::new();
        while digits > 0 {
            let depth = digits.div_ceil(digits.div_ceil(MAX_DEPTH));
            let (group_shift, shift) = (2 * digits, 2 * (digits - depth));
            digits -= depth;
            let mut sweep = |rows: &[u32], keys: &[u32], ties: Option<&[f64]>| {
                let tree = Tree { nodes: &mut nodes, keys, shift, depth };
                Path { rows, ties }.sweep(tree, factors, weights, emit);
            };
            let n_groups = ((across.n_distinct - 1) >> group_shift) + 1;
            if n_groups == 1 {
                sweep(&along.order, &keys, along.has_ties().then_some(&along.values));
                continue;
            }

            let mut places: Vec<u32> = keys.iter().map(|key| key >> group_shift).collect();
            let starts = counting_sort(&mut places, n_groups);
            scatter(&along.order, &places, &mut rows);
            scatter(&keys, &places, &mut grouped_keys);
            if along.has_ties() {
                scatter(&along.values, &places, &mut values);
            }
            for group in starts.windows(2).map(|ends| ends[0] as usize..ends[1] as usize) {
                sweep(&rows[group.clone()], &grouped_keys[group.clone()], values.get(group));
            }
        }
    }

    fn factors(&self) -> [Factors; 2] {
        [[1.0, -1.0]; 2]
    }
}

/// The weight under each node of a four-way tree, siblings side by side and the root's first.
/// A row's own branch is never read, so ties count as exactly zero.
struct Tree<'a> {
    nodes: &'a mut Vec<[Lanes; 4]>,
    keys: &'a [u32],
    shift: u32,
    depth: u32,
}

impl Tree<'_> {
    /// The siblings that a row passes on its way down, and which of them it takes.
    #[inline(always)]
    fn descend(&self, position: usize) -> impl Iterator<Item = (usize, usize)> + use<> {
        let mut digits = (self.keys[position] >> self.shift) << (32 - 2 * self.depth);
        let mut next = 0;
        (0..self.depth).map(move |_| {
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
        self.nodes.resize((1 << (2 * self.depth)) / 3, [Lanes::ZERO; 4]);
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
