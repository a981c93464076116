//! Four-way trees over ranks that stay in the cache, however many ranks there are.
//!
//! Ranks are split into digits. Two rows are compared in the phase that holds the first digit on
//! which their ranks differ, and each phase takes the rows that agree on all the earlier digits
//! through a small tree, one such group at a time.

use std::array::from_fn;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use multiversion::multiversion;

use super::sweep::{Factors, Path, State, Step, Steps, Summary};
use crate::data::{Ranked, counting_sort, gather, scatter};
use crate::lanes::{CHUNK, Fused, Lanes, fused, prefetch, prefetch_at};

/// Base-4 digits in a phase. A tree of lanes of this depth takes 350 kB.
const MAX_DEPTH: u32 = 6;

/// The rows in the order of one column, with their ranks among the other's distinct values.
pub struct Ranks {
    along: Arc<Ranked>,
    across: Arc<Ranked>,
    keys: Vec<u32>,
    phases: Vec<Phase>,
}

/// `depth` digits of the keys, above their `shift` lowest bits.
struct Phase {
    shift: u32,
    depth: u32,
    grouped: OnceLock<Grouped>,
}

/// The rows by group, and within each in their former order.
struct Grouped {
    rows: Vec<u32>,
    keys: Vec<u32>,
    ties: Option<Vec<f64>>,
    starts: Vec<u32>,
}

impl Ranks {
    pub fn new(along: Arc<Ranked>, across: Arc<Ranked>) -> Self {
        let mut digits = across.n_distinct.next_power_of_two().ilog2().div_ceil(2).max(1);
        let phases = (1..=digits.div_ceil(MAX_DEPTH)).rev().map(|remaining| {
            let depth = digits.div_ceil(remaining);
            digits -= depth;
            Phase { shift: 2 * digits, depth, grouped: OnceLock::new() }
        });
        let keys = gather(&across.levels(), &along.order);
        Self { phases: phases.collect(), along, across, keys }
    }

    /// For a sum that is symmetric in its columns: the one with fewer distinct values needs the
    /// smaller tree.
    pub fn either_way(mut columns: [Arc<Ranked>; 2]) -> Self {
        columns.sort_by_key(|column| column.n_distinct);
        let [across, along] = columns;
        Self::new(along, across)
    }

    pub fn phases(&self) -> Range<usize> {
        0..self.phases.len()
    }

    /// A phase's path, and its tree, which counts lower and higher ranks with the given factors.
    pub fn phase<const N: usize>(&self, index: usize, factors: Factors) -> (Path<'_>, Tree<'_, N>) {
        let phase = &self.phases[index];
        let tree = |keys| Tree::new(keys, phase, factors, self.across.has_ties());
        if index == 0 {
            return (Path::along(&self.along), tree(&self.keys));
        }
        let Grouped { rows, keys, ties, starts } = phase.grouped.get_or_init(|| self.group(phase));
        (Path { rows, ties: ties.as_deref(), starts: Some(starts) }, tree(keys))
    }

    fn group(&self, phase: &Phase) -> Grouped {
        let earlier = phase.shift + 2 * phase.depth;
        let n_groups = self.across.n_distinct.div_ceil(1 << earlier);
        if !self.across.has_ties() && !self.along.has_ties() {
            // Every group but the last is full, and a key names its row by a look-up nearby.
            let start = |group: usize| (group << earlier).min(self.keys.len()) as u32;
            let starts: Vec<u32> = (0..=n_groups).map(start).collect();
            let (mut keys, mut ends) = (vec![0; self.keys.len()], starts.clone());
            for &key in &self.keys {
                let end = &mut ends[(key >> earlier) as usize];
                keys[*end as usize] = key;
                *end += 1;
            }
            return Grouped { rows: gather(&self.across.order, &keys), keys, ties: None, starts };
        }
        let mut places: Vec<u32> = self.keys.iter().map(|key| key >> earlier).collect();
        let starts = counting_sort(&mut places, n_groups);
        Grouped {
            rows: scatter(&self.along.order, &places),
            keys: scatter(&self.keys, &places),
            ties: self.along.ties().map(|values| scatter(values, &places)),
            starts,
        }
    }
}

/// The total of `N` items under each node, level after level.
///
/// A row's answer is made of the siblings of the nodes on its way down. Where no ranks are tied, the
/// two farther siblings are the parent less the nearer two, which halves the loads. Its rounding is
/// small beside the weight of the other rows, but ties would not count as exactly zero.
pub struct Tree<'a, const N: usize> {
    root: [Lanes; N],
    nodes: Vec<[Lanes; N]>,
    keys: &'a [u32],
    /// The last position, and the position and key that are likely to come next.
    last: usize,
    next: (usize, u32),
    shift: u32,
    depth: u32,
    tied: bool,
    /// For each digit, the factor of its neighbour, and that of the other two siblings.
    factors: [[f64; 2]; 4],
    /// When subtracting, those of the neighbour and of the node itself: for a leaf by its digit,
    /// and for any other node by its digit and the next.
    of_leaf: [[f64; 2]; 4],
    of_branch: [[f64; 2]; 16],
}

impl<'a, const N: usize> Tree<'a, N> {
    fn new(
        keys: &'a [u32],
        &Phase { shift, depth, .. }: &Phase,
        sides: Factors,
        tied: bool,
    ) -> Self {
        let [near, far] =
            [1, 2].map(|bit| [0, 1, 2, 3].map(|digit| sides[usize::from(digit & bit == 0)]));
        let less_far = |digit: usize, own: f64| [near[digit] - far[digit], own - far[digit]];
        Self {
            root: [Lanes::ZERO; N],
            nodes: vec![[Lanes::ZERO; N]; level_start(depth + 1)],
            keys,
            last: 0,
            next: (usize::MAX, 0),
            shift,
            depth,
            tied,
            factors: from_fn(|digit| [near[digit], far[digit]]),
            of_leaf: from_fn(|digit| less_far(digit, 0.0)),
            of_branch: from_fn(|digits| less_far(digits / 4, far[digits % 4])),
        }
    }

    pub fn n_leaves(&self) -> usize {
        1 << (2 * self.depth)
    }

    /// The leaf of the row at a position. Leaves are in the order of the ranks.
    #[inline(always)]
    pub fn leaf(&self, position: usize) -> usize {
        (self.keys[position] >> self.shift) as usize & (self.n_leaves() - 1)
    }

    /// Every address in a descent waits for its key, so each key is loaded a step early.
    #[inline(always)]
    fn key(&mut self, position: usize) -> u32 {
        let key = if self.next.0 == position { self.next.1 } else { self.keys[position] };
        let next = (2 * position).wrapping_sub(std::mem::replace(&mut self.last, position));
        self.next = (next, self.keys.get(next).copied().unwrap_or(0));
        key
    }

    /// Goes from the root towards a leaf, through some of the levels of a tree of this depth.
    #[inline(always)]
    fn descend<const SUBTRACT: bool>(
        &mut self,
        depth: u32,
        levels: Range<u32>,
        key: u32,
        item: Option<[Lanes; N]>,
        fused: Fused,
    ) -> [Lanes; N] {
        let (nodes, key) =
            (&mut self.nodes[..level_start(depth + 1)], key as usize % (1 << (2 * depth)));
        let node_at = |above: u32| key >> (2 * (depth - 1 - above));
        let mut totals = [Lanes::ZERO; N];
        if SUBTRACT && levels.start == 0 {
            for k in 0..N {
                totals[k] = self.root[k] * self.factors[node_at(0)][1];
                if let Some(item) = &item {
                    self.root[k] += item[k];
                }
            }
        }
        for above in levels {
            let (level, node) = (&mut nodes[level_start(above + 1)..], node_at(above));
            let [of_near, of_rest] = match (SUBTRACT, above + 1 < depth) {
                (false, _) => self.factors[node % 4],
                (true, true) => self.of_branch[node_at(above + 1) % 16],
                (true, false) => self.of_leaf[node % 4],
            };
            for k in 0..N {
                let own = level[node][k];
                let rest = if SUBTRACT { own } else { level[node ^ 2][k] + level[node ^ 3][k] };
                let near = fused.mul_add(level[node ^ 1][k], of_near, totals[k]);
                totals[k] = fused.mul_add(rest, of_rest, near);
                if let Some(item) = &item {
                    level[node][k] = own + item[k];
                }
            }
        }
        totals
    }
}

/// In whole vectors, as there are more nodes than rows in a group.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn clear(nodes: &mut [Lanes]) {
    nodes.fill(Lanes::ZERO);
}

/// The number of nodes above a level, of which the first has four.
#[inline(always)]
fn level_start(level: u32) -> usize {
    (1 << (2 * level)) / 3 - 1
}

impl<const N: usize> Summary<N> for Tree<'_, N> {
    fn clear(&mut self) {
        self.root = [Lanes::ZERO; N];
        clear(self.nodes.as_flattened_mut());
    }

    #[inline(always)]
    fn exchange(&mut self, position: usize, item: Option<[Lanes; N]>, fused: Fused) -> [Lanes; N] {
        let key = self.key(position) >> self.shift;
        // Large frames mostly have these depths, and a constant unrolls the descent.
        macro_rules! descend {
            ($subtract:literal) => {
                match self.depth {
                    4 => self.descend::<$subtract>(4, 0..4, key, item, fused),
                    5 => self.descend::<$subtract>(5, 0..5, key, item, fused),
                    6 => self.descend::<$subtract>(6, 0..6, key, item, fused),
                    depth => self.descend::<$subtract>(depth, 0..depth, key, item, fused),
                }
            };
        }
        if self.tied { descend!(false) } else { descend!(true) }
    }
}

/// A tree of the rows' weights.
impl State for Tree<'_, 1> {
    fn start(&mut self, _: Range<usize>) {
        self.clear();
    }

    #[inline(always)]
    fn step(&mut self, position: usize, weight: Lanes, step: Step, fused: Fused) -> Lanes {
        self.exchange(position, step.tells().then_some([weight]), fused)[0]
    }

    #[inline(always)]
    fn take_untied<const STORE: bool>(
        &mut self,
        steps: &Steps,
        answers: &mut [Lanes],
    ) -> Option<Lanes> {
        let mut keys = [0; CHUNK + 1];
        let own = &mut keys[..steps.positions.len()];
        own.iter_mut()
            .zip(&self.keys[steps.positions.clone()])
            .for_each(|(own, key)| *own = key >> self.shift);
        let mut ahead = steps.positions.end;
        if !steps.upwards {
            own.reverse();
            ahead = steps.positions.start.saturating_sub(CHUNK);
        }
        self.keys[ahead..].first_chunk::<CHUNK>().inspect(|&next| prefetch(next));
        macro_rules! passes {
            ($depth:literal: $($from:literal..$to:literal),*) => {
                Lanes::ZERO $(+ if self.tied {
                    pass::<$depth, $from, $to, false, STORE>(self, &keys, steps, answers)
                } else {
                    pass::<$depth, $from, $to, true, STORE>(self, &keys, steps, answers)
                })*
            };
        }
        // The top three levels stay in the first-level cache. Apart from them, the lower levels
        // keep more of their misses in flight.
        Some(match self.depth {
            1 => passes!(1: 0..1),
            2 => passes!(2: 0..2),
            3 => passes!(3: 0..3),
            4 => passes!(4: 0..4),
            5 => passes!(5: 0..3, 3..5),
            6 => passes!(6: 0..3, 3..6),
            _ => return None,
        })
    }
}

/// Takes a chunk of rows through the levels `FROM..TO`.
#[multiversion(targets("x86_64+avx512f+fma+bmi1+bmi2", "x86_64+avx2+fma+bmi1+bmi2"))]
fn pass<
    const DEPTH: u32,
    const FROM: u32,
    const TO: u32,
    const SUBTRACT: bool,
    const STORE: bool,
>(
    tree: &mut Tree<1>,
    keys: &[u32; CHUNK + 1],
    &Steps { weights, z, next_rows, .. }: &Steps,
    answers: &mut [Lanes],
) -> Lanes {
    let (mut next, mut total) = (keys[0], Lanes::ZERO);
    // A tree of its own can keep its root in registers.
    let mut own = Tree { nodes: std::mem::take(&mut tree.nodes), ..*tree };
    for (i, ((&weight, &coming), &row)) in weights.iter().zip(&keys[1..]).zip(next_rows).enumerate()
    {
        if FROM == 0 {
            prefetch_at(z, row as usize);
        }
        // As in `Tree::key`, each key is loaded a step early.
        let key = std::mem::replace(&mut next, coming);
        let [answer] = own.descend::<SUBTRACT>(DEPTH, FROM..TO, key, Some([weight]), fused!());
        if STORE {
            answers[i] = if FROM == 0 { answer } else { answers[i] + answer };
        } else {
            total = fused!().mul_add(answer, weight, total);
        }
    }
    (tree.root, tree.nodes) = (own.root, own.nodes);
    total
}
