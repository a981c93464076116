//! The independent units, which are rows or clusters of rows, and the strata that they lie in.

use std::ops::Range;

use itertools::Itertools;
use multiversion::multiversion;
use ndarray::ArrayView2;

use super::values::Influence;
use crate::data::{Frame, Ranked, Sample, Sorted};
use crate::error::{Result, require};
use crate::lanes::{Lanes, prefetch};

/// The distinct labels of some items, in increasing order, and each item's place among them.
pub struct Labels {
    pub ids: Vec<u32>,
    pub places: Vec<u32>,
}

impl Labels {
    fn new(labels: impl Iterator<Item = u32>) -> Self {
        let ranked = Ranked::new(Sorted::new(&labels.map(f64::from).collect_vec()));
        let ids = ranked.values.iter().dedup().map(|&id| id as u32).collect();
        Self { ids, places: ranked.levels() }
    }

    pub fn clusters(frame: &Frame) -> Option<Self> {
        Some(Self::new(frame.select(frame.sample.clusters()?).iter().copied()))
    }

    /// Each cluster's influence on each block of a tile.
    pub fn totals(&self, influence: &Influence, tile: usize) -> Vec<Vec<Lanes>> {
        let mut totals = vec![vec![Lanes::ZERO; self.ids.len()]; influence.blocks[tile].len()];
        influence.stream(tile, |block, rows, values| {
            add_to_places(&mut totals[block], &self.places[rows], values)
        });
        totals
    }
}

#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn add_to_places(totals: &mut [Lanes], places: &[u32], values: &[Lanes]) {
    const LOOKAHEAD: usize = 16;
    for (i, (&place, &value)) in places.iter().zip(values).enumerate() {
        places.get(i + LOOKAHEAD).inspect(|&&ahead| prefetch(&totals[ahead as usize]));
        totals[place as usize] += value;
    }
}

/// A survey's variance is the sum over its strata of f·Σφ² − g·(Σφ)².
#[derive(Clone, Copy)]
pub struct Strata<'a> {
    /// That of each cluster, or else of each row in its sorted order.
    pub of_unit: &'a [u32],
    /// (strata, 2): f and g.
    pub factors: ArrayView2<'a, f64>,
}

impl Strata<'_> {
    pub(super) fn check(&self, sample: &Sample) -> Result<()> {
        let count = |codes: &[u32]| codes.iter().max().map_or(0, |&last| last as usize + 1);
        let n_units = sample.clusters().map_or(sample.n_rows(), count);
        require(self.of_unit.len() == n_units, "each unit needs its stratum")?;
        let (n_strata, width) = self.factors.dim();
        require(count(self.of_unit) <= n_strata && width == 2, "each stratum needs its factors")
    }

    /// Those of a frame's clusters, or else of its rows.
    pub(super) fn within(&self, frame: &Frame, clusters: Option<&Labels>) -> Labels {
        match clusters {
            Some(clusters) => Labels::new(clusters.ids.iter().map(|&id| self.of_unit[id as usize])),
            None => Labels::new(frame.rows.iter().map(|row| self.of_unit[row])),
        }
    }

    pub(super) fn variance(&self, sums: &StratumSums) -> Lanes {
        let mut variance = Lanes::ZERO;
        for (&id, &[total, squares]) in sums.strata.ids.iter().zip(&sums.sums) {
            let factors = self.factors.row(id as usize);
            variance += squares * factors[0] - total * total * factors[1];
        }
        variance
    }
}

/// Σφ and Σφ² in each stratum of a frame.
pub struct StratumSums<'a> {
    strata: &'a Labels,
    sums: Vec<[Lanes; 2]>,
}

impl<'a> StratumSums<'a> {
    pub fn new(strata: &'a Labels) -> Self {
        Self { strata, sums: vec![[Lanes::ZERO; 2]; strata.ids.len()] }
    }

    pub fn add(&mut self, units: Range<usize>, values: &[Lanes]) {
        add_with_squares(&mut self.sums, &self.strata.places[units], values);
    }
}

#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn add_with_squares(sums: &mut [[Lanes; 2]], places: &[u32], values: &[Lanes]) {
    for (&place, &value) in places.iter().zip(values) {
        let [total, squares] = &mut sums[place as usize];
        *total += value;
        *squares += value * value;
    }
}
