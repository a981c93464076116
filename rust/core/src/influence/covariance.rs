//! Sums of products of influence values, over the independent units: rows, or clusters of rows.

use itertools::Itertools;
use multiversion::multiversion;
use ndarray::Array2;

use super::values::Influence;
use super::{Linearisation, comparisons, waves};
use crate::data::{Frame, Ranked, Sorted, overlap};
use crate::error::{Result, require, try_zeros};
use crate::estimator::{Estimator, Purpose};
use crate::lanes::{CHUNK, Fused, LANES, Lanes, add_outer, fused, prefetch};
use crate::parallel::Monitor;
use crate::plan::{Cell, Stretch};

/// The clusters in a frame, in increasing order, and each row's place among them.
struct Clusters {
    ids: Vec<u32>,
    places: Vec<u32>,
}

impl Clusters {
    fn of(frame: &Frame) -> Option<Self> {
        let labels = frame.select(frame.sample.clusters()?);
        let ranked = Ranked::new(Sorted::new(&labels.iter().map(|&it| it.into()).collect_vec()));
        let ids = ranked.values.iter().dedup().map(|&id| id as u32).collect();
        Some(Self { ids, places: ranked.levels() })
    }

    /// Each cluster's influence on each block of a tile.
    fn totals(&self, influence: &Influence, tile: usize) -> Vec<Vec<Lanes>> {
        let mut totals = vec![vec![Lanes::ZERO; self.ids.len()]; influence.blocks[tile].len()];
        influence.stream(tile, |block, rows, values| {
            add_to_places(&mut totals[block], &self.places[rows], values)
        });
        totals
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn add_to_places(totals: &mut [Lanes], places: &[u32], values: &[Lanes]) {
    const LOOKAHEAD: usize = 16;
    for (i, (&place, &value)) in places.iter().zip(values).enumerate() {
        places.get(i + LOOKAHEAD).inspect(|&&ahead| prefetch(&totals[ahead as usize]));
        totals[place as usize] += value;
    }
}

/// A column for each block of a batch.
fn columns(influence: &Influence) -> Vec<Column> {
    let (frame, clusters) = (&influence.batch.frame, Clusters::of(&influence.batch.frame));
    let ids = frame.rows.iter().map(|row| row as u32).collect_vec();
    let of_tile = |(tile, blocks): (usize, &Vec<Vec<Cell>>)| {
        let column = |cells: &Vec<Cell>, ids, values| Column { cells: cells.clone(), ids, values };
        if let Some(clusters) = &clusters {
            let totals = blocks.iter().zip(clusters.totals(influence, tile));
            return totals
                .map(|(cells, totals)| column(cells, clusters.ids.clone(), totals))
                .collect();
        }
        let empty = |cells| column(cells, Vec::new(), Vec::with_capacity(ids.len()));
        let mut columns = blocks.iter().map(empty).collect_vec();
        influence.stream(tile, |block, rows, values| {
            columns[block].ids.extend_from_slice(&ids[rows]);
            columns[block].values.extend_from_slice(values);
        });
        columns
    };
    influence.blocks.iter().enumerate().flat_map(of_tile).collect()
}

/// The influence of some units on a block of queries.
struct Column {
    cells: Vec<Cell>,
    /// In increasing order.
    ids: Vec<u32>,
    values: Vec<Lanes>,
}

impl Column {
    fn meets(&self, other: &Self) -> bool {
        self.ids.first() <= other.ids.last() && other.ids.first() <= self.ids.last()
    }

    /// Σ self[i]·other[j] over the shared units, for each lane i and j.
    fn cross(&self, other: &Self) -> [Lanes; LANES] {
        let mut table = [Lanes::ZERO; LANES];
        let start = |a: &Self, b: &Self| a.ids.partition_point(|id| Some(id) < b.ids.first());
        let (mut i, mut j) = (start(self, other), start(other, self));
        let (mut left, mut right) = (Vec::new(), Vec::new());
        while i < self.ids.len() && j < other.ids.len() {
            if self
                .ids
                .get(i..i + CHUNK)
                .is_some_and(|ids| Some(ids) == other.ids.get(j..j + CHUNK))
            {
                add_outer(&self.values[i..i + CHUNK], other.values[j..].iter(), &mut table);
                (i, j) = (i + CHUNK, j + CHUNK);
                continue;
            }
            let (end_i, end_j) = (self.ids.len().min(i + CHUNK), other.ids.len().min(j + CHUNK));
            while i < end_i && j < end_j {
                let (a, b) = (self.ids[i], other.ids[j]);
                if a == b {
                    left.push(self.values[i]);
                    right.push(other.values[j]);
                }
                (i, j) = (i + usize::from(a <= b), j + usize::from(b <= a));
            }
            add_outer(&left, right.iter(), &mut table);
            left.clear();
            right.clear();
        }
        table
    }
}

/// Σφ², Σφ³ and Σφ⁴.
pub type Powers = [Lanes; 3];

#[inline(always)]
pub fn add_powers<const HIGHER: bool>(
    value: Lanes,
    [squares, cubes, fourths]: &mut Powers,
    fused: Fused,
) {
    let square = value * value;
    *squares += square;
    if HIGHER {
        *cubes = fused.mul_add(square, value, *cubes);
        *fourths = fused.mul_add(square, square, *fourths);
    }
}

#[multiversion(targets("x86_64+avx2+fma"))]
fn add_all_powers(values: &[Lanes], sums: &mut Powers) {
    let mut powers = *sums;
    for &value in values {
        add_powers::<true>(value, &mut powers, fused!());
    }
    *sums = powers;
}

impl Estimator {
    /// For each query, the first `n_powers` of Σφ², Σφ³ and Σφ⁴ over the units.
    pub fn influence_sums(
        &self,
        linearisation: Linearisation,
        n_powers: usize,
        monitor: &Monitor,
    ) -> Result<Array2<f64>> {
        require((1..=3).contains(&n_powers), "n_powers must be 1, 2 or 3")?;
        linearisation.check(self)?;
        // Clusters and local polynomials need all of a query's influence values together.
        let by_row = self.sample().clusters().is_none() && !self.has_local_polynomial();
        let compared = self.compared_column().filter(|_| by_row && self.shard.index == 0);
        let purpose = if compared.is_some() { Purpose::Totals } else { Purpose::Powers };
        let batches = self.batches(purpose, monitor);
        let parts = batches.flat_map(&batches.stretches, |batch| {
            let with_cells = |sums: Vec<Powers>| {
                let cells = batch.cells().map(|(_, block, cell)| (block, cell)).into_group_map();
                cells.into_iter().map(|(block, cells)| (cells, sums[block])).collect()
            };
            if let Some(column) = compared {
                let sums = comparisons::powers(self, batch, linearisation, column, n_powers > 1);
                self.finish(batch);
                return with_cells(sums);
            }
            let influence = Influence::new(self, batch, linearisation);
            if by_row && let Some(sums) = influence.powers(n_powers > 1) {
                return with_cells(sums);
            }
            let clusters = Clusters::of(&batch.frame);
            let of_tile = |(tile, blocks): (usize, &Vec<Vec<Cell>>)| {
                let mut sums = vec![[Lanes::ZERO; 3]; blocks.len()];
                if let Some(clusters) = &clusters {
                    let totals = clusters.totals(&influence, tile);
                    totals.iter().zip(&mut sums).for_each(|(all, sums)| add_all_powers(all, sums));
                } else {
                    influence.stream(tile, |at, _, values| add_all_powers(values, &mut sums[at]));
                }
                blocks.iter().cloned().zip(sums).collect_vec()
            };
            itertools::concat(monitor.map(influence.blocks.iter().enumerate(), of_tile))
        });
        let mut out = Array2::zeros((self.n_queries, n_powers));
        for (cells, sums) in parts {
            for (cell, power) in cells.iter().cartesian_product(0..n_powers) {
                out[(cell.query as usize, power)] = sums[power][cell.lane as usize];
            }
        }
        Ok(out)
    }

    /// (queries, queries): Σφφᵀ over the units. Where the influence values do not all fit in
    /// memory, those that meet each wave are worked out again for it.
    pub fn covariance(
        &self,
        linearisation: Linearisation,
        monitor: &Monitor,
    ) -> Result<Array2<f64>> {
        linearisation.check(self)?;
        let mut out = try_zeros(self.n_queries, self.n_queries)?;
        let batches = self.batches(Purpose::Derivatives, monitor);
        let stretches = &batches.stretches;
        let columns = |stretches: Vec<&Stretch>| {
            batches
                .flat_map(stretches, |batch| columns(&Influence::new(self, batch, linearisation)))
        };
        let mut fill = |pairs: Vec<(&Column, &Column)>| {
            for ((a, b), table) in monitor.map(pairs, |(a, b)| ((a, b), a.cross(b))) {
                for (p, q) in a.cells.iter().cartesian_product(&b.cells) {
                    let (i, j) = (p.query as usize, q.query as usize);
                    let value = table[p.lane as usize][q.lane as usize];
                    (out[(i, j)], out[(j, i)]) = (value, value);
                }
            }
        };
        let waves = waves(stretches, self.layout.n_blocks());
        for (index, wave) in waves.iter().enumerate() {
            let wave = &stretches[wave.clone()];
            let held = columns(wave.iter().collect());
            let pairs =
                held.iter().enumerate().flat_map(|(i, a)| held[i..].iter().map(move |b| (a, b)));
            fill(pairs.filter(|(a, b)| a.meets(b)).collect());
            let meets_wave = |later: &&Stretch| {
                let shares_rows =
                    |s: &Stretch| !overlap(&s.rows.hull(), &later.rows.hull()).is_empty();
                self.sample().clusters().is_some() || wave.iter().any(shares_rows)
            };
            for later in &waves[index + 1..] {
                let others = columns(stretches[later.clone()].iter().filter(meets_wave).collect());
                fill(held.iter().cartesian_product(&others).filter(|(a, b)| a.meets(b)).collect());
            }
        }
        Ok(out)
    }
}
