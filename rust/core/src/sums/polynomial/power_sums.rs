//! A polynomial sum from power sums, by inclusion and exclusion.
//!
//! The sum over distinct rows is a signed sum over the ways to partition the arguments into blocks
//! that share a row. A block's sum over that row is a power sum: Σ (its weights)·deviation^power.

use std::collections::BTreeMap;
use std::ops::Range;

use itertools::Itertools;
use multiversion::multiversion;

use super::route::{Expansion, Factor, Input, Route};
use crate::lanes::Lanes;

const RUN: usize = 64;

/// The powers from 0 that a block may have. Fourth moments need them all.
const POWERS: usize = 5;

/// Some slots, each as often as its weight enters.
struct Set {
    /// A bit for each slot.
    mask: u32,
    /// For each distinct slot: it, how often it enters, and the set with it once less.
    members: Vec<(usize, f64, usize)>,
    /// The highest power among its blocks.
    degree: usize,
}

pub struct PowerSums {
    /// Smaller sets first, from the empty one.
    sets: Vec<Set>,
    /// The sum is the total of these.
    products: Vec<Product>,
}

/// coefficient·centre^power times some power sums, each given as (set, power).
type Product = (i64, i32, Vec<(usize, usize)>);

/// The slots that share a row, and their total power.
type Block = (Vec<usize>, usize);

/// Each partition of `factors`, with its coefficient Π (−1)^(size − 1)·(size − 1)!.
fn partitions(factors: &[Factor]) -> BTreeMap<Vec<Block>, i64> {
    let mut partitions = BTreeMap::from([(Vec::<Block>::new(), 1)]);
    for &(slot, power) in factors {
        for (blocks, coefficient) in std::mem::take(&mut partitions) {
            for joined in 0..=blocks.len() {
                let mut blocks = blocks.clone();
                blocks.resize(blocks.len().max(joined + 1), Block::default());
                let size = blocks[joined].0.len() as i64;
                blocks[joined].0.push(slot);
                blocks[joined].1 += power;
                blocks.sort();
                *partitions.entry(blocks).or_default() +=
                    coefficient * if size == 0 { 1 } else { -size };
            }
        }
    }
    partitions
}

impl PowerSums {
    pub fn new(expansion: &Expansion) -> Self {
        let mut products: BTreeMap<(Vec<Block>, i32), i64> = BTreeMap::new();
        for ((factors, power), coefficient) in expansion {
            for (blocks, ways) in partitions(factors) {
                *products.entry((blocks, *power)).or_default() += coefficient * ways;
            }
        }
        products.retain(|_, coefficient| *coefficient != 0);
        let slots =
            expansion.keys().flat_map(|(factors, _)| factors.iter().map(|f| f.0).powerset());
        let slots = slots.map(|set| (set.len(), set)).sorted().dedup().collect_vec();
        let index = |set: &[usize]| slots.partition_point(|s| (s.0, &s.1[..]) < (set.len(), set));
        let set = |(_, set): &(usize, Vec<usize>)| {
            let members = set.iter().enumerate().dedup_by_with_count(|a, b| a.1 == b.1);
            let without = |i: usize| index(&[&set[..i], &set[i + 1..]].concat());
            Set {
                mask: set.iter().fold(0, |mask, slot| mask | 1 << slot),
                members: members
                    .map(|(count, (i, &slot))| (slot, count as f64, without(i)))
                    .collect(),
                degree: 0,
            }
        };
        let mut sets = slots.iter().map(set).collect_vec();
        let products = products.into_iter().map(|((blocks, power), coefficient)| {
            (
                coefficient,
                power,
                blocks.iter().map(|block| (index(&block.0), block.1)).collect_vec(),
            )
        });
        let products = products.collect_vec();
        products
            .iter()
            .flat_map(|product| &product.2)
            .for_each(|&(set, power)| sets[set].degree = power.max(sets[set].degree));
        Self { sets, products }
    }

    /// Calls `visit` for each run and each set with weight in it, with every set's weights.
    fn for_sets(&self, input: &Input, mut visit: impl FnMut(usize, Range<usize>, &[[Lanes; RUN]])) {
        let mut weights = vec![[Lanes::ONE; RUN]; self.sets.len()];
        for (rows, active) in input.runs(RUN) {
            for (index, set) in
                self.sets.iter().enumerate().skip(1).filter(|(_, set)| set.mask & !active == 0)
            {
                let (smaller, own) = weights.split_at_mut(index);
                match set.members[0] {
                    (slot, _, 0) => _ = input.weights[slot].fill(rows.clone(), &mut own[0]),
                    // The sets of one slot come right after the empty one.
                    (slot, _, rest) => multiply(&smaller[1 + slot], &smaller[rest], &mut own[0]),
                }
                visit(index, rows.clone(), &weights);
            }
        }
    }

    fn sums(&self, input: &Input) -> Vec<[Lanes; POWERS]> {
        let mut sums = vec![[Lanes::ZERO; POWERS]; self.sets.len()];
        self.for_sets(input, |set, rows, weights| {
            let add = [add_powers::<1>, add_powers::<2>, add_powers::<POWERS>]
                [self.sets[set].degree.min(2)];
            add(&input.y[rows], &input.centre, &weights[set], &mut sums[set]);
        });
        sums
    }
}

impl Route for PowerSums {
    fn total(&self, input: &Input) -> Lanes {
        let sums = self.sums(input);
        self.products.iter().fold(Lanes::ZERO, |total, (coefficient, power, blocks)| {
            let blocks = blocks.iter().map(|&(set, power)| sums[set][power]);
            total + blocks.fold(input.scaled_centre(*coefficient, *power), |a, b| a * b)
        })
    }

    fn add_partials(&self, input: &Input, scale: Lanes, out: &mut [Vec<Lanes>]) {
        let sums = self.sums(input);
        let mut slopes = vec![[Lanes::ZERO; POWERS]; self.sets.len()];
        for (coefficient, power, blocks) in &self.products {
            let start = input.scaled_centre(*coefficient, *power) * scale;
            for (i, &(set, power)) in blocks.iter().enumerate() {
                let others = blocks[..i].iter().chain(&blocks[i + 1..]);
                slopes[set][power] +=
                    others.fold(start, |product, &(set, power)| product * sums[set][power]);
            }
        }
        self.for_sets(input, |set, rows, weights| {
            let add = [add_slopes::<1>, add_slopes::<2>, add_slopes::<POWERS>]
                [self.sets[set].degree.min(2)];
            for &(slot, count, rest) in &self.sets[set].members {
                let slopes = slopes[set].map(|slope| slope * count);
                add(
                    &input.y[rows.clone()],
                    &input.centre,
                    &weights[rest],
                    &slopes,
                    &mut out[slot][rows.clone()],
                );
            }
        });
    }
}

#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn multiply(a: &[Lanes; RUN], b: &[Lanes; RUN], out: &mut [Lanes; RUN]) {
    for i in 0..RUN {
        out[i] = a[i] * b[i];
    }
}

/// Adds Σ weight·deviation^power to `sums`, for the first `N` powers.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn add_powers<const N: usize>(y: &[f64], centre: &Lanes, weights: &[Lanes], sums: &mut [Lanes]) {
    let mut totals = [Lanes::ZERO; N];
    for (&y, &weight) in y.iter().zip(weights) {
        let (deviation, mut term) = (Lanes::splat(y) - *centre, weight);
        for total in &mut totals {
            *total += term;
            term *= deviation;
        }
    }
    sums.iter_mut().zip(totals).for_each(|(sum, total)| *sum += total);
}

/// Adds weight·Σ slope·deviation^power to `out`, for the first `N` powers.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn add_slopes<const N: usize>(
    y: &[f64],
    centre: &Lanes,
    weights: &[Lanes],
    slopes: &[Lanes; POWERS],
    out: &mut [Lanes],
) {
    for ((&y, &weight), out) in y.iter().zip(weights).zip(out) {
        let (deviation, mut value) = (Lanes::splat(y) - *centre, slopes[N - 1]);
        for power in (0..N - 1).rev() {
            value = value * deviation + slopes[power];
        }
        *out += value * weight;
    }
}
