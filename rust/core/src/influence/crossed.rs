//! The powers of the influence values on crossed tiles, which are never stored.
//!
//! A row's influence on a pair of points is w·ψ for each slot, where ψ is linear in the weight that
//! the other slot has on all the other rows, in a few derivatives of the sums, and in any monomials
//! of a local polynomial.

use std::array::from_fn;
use std::ops::Range;

use multiversion::multiversion;

use super::powers::{Powers, add_powers};
use crate::data::overlap;
use crate::lanes::{CHUNK, Fused, LANES, Lanes, add_outer, fused, summarise};
use crate::windows::{Weights, Window};

pub const MOST_DERIVATIVES: usize = 3;
/// Beside the constant.
pub const MOST_MONOMIALS: usize = 2;

/// The factors in ψ of the weight of the other rows and of each derivative, and then each slot's
/// trend, from its place in [`TRENDS`].
pub type Factors = [Lanes; TRENDS[1] + 1 + MOST_MONOMIALS];

pub const TRENDS: [usize; 2] = [1 + MOST_DERIVATIVES, 2 + MOST_DERIVATIVES + MOST_MONOMIALS];

/// For each slot, the derivatives by its weights over its range, with a lane for each of the other
/// slot's points.
pub type Derivatives<'a> = [[&'a [Lanes]; MOST_DERIVATIVES]; 2];

/// One slot of a tile, at some rows that are laid out in places.
pub struct Slot<'a> {
    /// The places outside which the weights are zero, and the weights there.
    pub range: Range<usize>,
    weights: &'a [Lanes],
    pub monomials: &'a [[Lanes; CHUNK]],
    /// The places of each lane's own window.
    windows: [Range<usize>; LANES],
    total: Lanes,
    /// The weight of the other rows, over the range.
    others: Vec<Lanes>,
}

impl<'a> Slot<'a> {
    /// `places_of` covers a range of the frame's rows, and `row_at` says which row a place holds.
    pub fn new(
        group: &Weights,
        weights: &'a [Lanes],
        monomials: &'a [[Lanes; CHUNK]],
        places_of: impl Fn(Range<usize>) -> Range<usize>,
        row_at: impl Fn(usize) -> usize,
    ) -> Self {
        let (range, total) = (places_of(group.span()), group.collect(Window::total));
        let place_of = |anchor: usize| {
            let mut nearby = overlap(&places_of(anchor..anchor + 1), &range);
            nearby.find(|&place| row_at(place) == anchor).map(|place| place - range.start)
        };
        let mut others = weights.to_vec();
        group.fill_others_at(place_of, weights, &mut others);
        let windows = from_fn(|lane| places_of(group.rows_of(lane)));
        Self { range, weights, monomials, windows, total, others }
    }

    /// Adds to `table` the outer products of some values at another slot's range, and the weight
    /// that this slot has on the other rows.
    pub fn add_others(&self, range: &Range<usize>, values: &[Lanes], table: &mut [Lanes]) {
        let at = |places: &Range<usize>| &values[places.start - range.start..][..places.len()];
        let shared = overlap(&self.range, range);
        if !shared.is_empty() {
            add_outer(at(&shared), self.at(&self.others, &shared).iter(), table);
        }
        for places in outside(range, &shared) {
            add_outer(&[summarise(at(&places)).1], [self.total].iter(), table);
        }
    }

    /// The part at some places of an array over the range.
    #[inline(always)]
    fn at<'b>(&self, values: &'b [Lanes], places: &Range<usize>) -> &'b [Lanes] {
        &values[places.start - self.range.start..][..places.len()]
    }
}

/// The parts of a range before and after the shared places, if they hold any.
#[inline(always)]
fn outside(range: &Range<usize>, shared: &Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let parts = [overlap(range, &(0..shared.start)), overlap(range, &(shared.end..usize::MAX))];
    parts.into_iter().filter(|places| !places.is_empty())
}

/// The factors of a batch's tiles. Each has a row for each lane of the first slot, then the same
/// for the second slot, and so do its sums.
pub struct Tiles {
    /// `None` for a lane without influence.
    factors: Vec<Option<Factors>>,
    add: AddTile,
}

type AddTile = fn([&Slot; 2], &Derivatives, &[Option<Factors>], &mut [Powers]);

/// The lanes in the sums of one tile.
pub const TILE_SUMS: usize = 2 * LANES * 3;

impl Tiles {
    /// From the factors of each block. Cubes and fourth powers are summed only if `higher`.
    pub fn new(blocks: &[Factors], n_derivatives: usize, n_monomials: usize, higher: bool) -> Self {
        fn kernel<const N: usize, const H: bool>(n_monomials: usize) -> AddTile {
            [add_tile::<N, 0, H>, add_tile::<N, 1, H>, add_tile::<N, 2, H>][n_monomials]
        }
        fn kernels<const H: bool>() -> [fn(usize) -> AddTile; 1 + MOST_DERIVATIVES] {
            [kernel::<0, H>, kernel::<1, H>, kernel::<2, H>, kernel::<3, H>]
        }
        let rows = blocks.chunks(LANES).flat_map(|tile| [tile, &transpose(tile)].concat());
        let factors = rows.map(|row| (row != Factors::default()).then_some(row)).collect();
        let kernels = if higher { kernels::<true>() } else { kernels::<false>() };
        Self { factors, add: kernels[n_derivatives](n_monomials) }
    }

    pub fn add(
        &self,
        tile: usize,
        slots: [&Slot; 2],
        derivatives: Derivatives,
        sums: &mut [Lanes],
    ) {
        let sums = sums[tile * TILE_SUMS..][..TILE_SUMS].as_chunks_mut().0;
        (self.add)(slots, &derivatives, &self.factors[tile * 2 * LANES..], sums);
    }
}

/// The powers for each block, from the sums of all the tiles.
pub fn by_block(sums: &[Lanes]) -> Vec<Powers> {
    let of_tile = |sums: &[Powers]| {
        let of_second = transpose(&sums[LANES..]);
        from_fn::<Powers, LANES, _>(|p| from_fn(|k| sums[p][k] + of_second[p][k]))
    };
    sums.as_chunks().0.chunks(2 * LANES).flat_map(of_tile).collect()
}

fn transpose<const N: usize>(rows: &[[Lanes; N]]) -> [[Lanes; N]; LANES] {
    from_fn(|i| from_fn(|k| Lanes::from_fn(|j| rows[j][k][i])))
}

/// With N derivatives, and M monomials beside the constant.
#[multiversion(targets("x86_64+avx512f+fma", "x86_64+avx2+fma"))]
fn add_tile<const N: usize, const M: usize, const HIGHER: bool>(
    slots: [&Slot; 2],
    derivatives: &Derivatives,
    factors: &[Option<Factors>],
    sums: &mut [Powers],
) {
    let shared = overlap(&slots[0].range, &slots[1].range);
    for (index, (factors, sums)) in factors.iter().zip(sums).enumerate() {
        let Some(factors) = factors else { continue };
        let (slot, lane) = (index / LANES, index % LANES);
        let part = |slot: usize, places: &Range<usize>| {
            Part::<N, M>::new(slots[slot], &derivatives[slot], &factors[TRENDS[slot]..], places)
        };
        for places in outside(&slots[slot].windows[lane], &shared) {
            let (own, others) = (part(slot, &places), slots[1 - slot].total);
            own.add_unshared::<HIGHER>(lane, factors, others, sums, fused!());
        }
        if slot == 0 && !shared.is_empty() {
            part(0, &shared).add_shared::<HIGHER>(&part(1, &shared), lane, factors, sums, fused!());
        }
    }
}

/// What one slot's w·ψ is made of at some places.
struct Part<'a, const N: usize, const M: usize> {
    weights: &'a [Lanes],
    others: &'a [Lanes],
    derivatives: [&'a [Lanes]; N],
    monomials: [&'a [Lanes]; M],
    level: Lanes,
    slopes: [Lanes; M],
}

impl<'a, const N: usize, const M: usize> Part<'a, N, M> {
    #[inline(always)]
    fn new(
        slot: &'a Slot,
        derivatives: &[&'a [Lanes]],
        trend: &[Lanes],
        places: &Range<usize>,
    ) -> Self {
        Self {
            weights: slot.at(slot.weights, places),
            others: slot.at(&slot.others, places),
            derivatives: from_fn(|k| slot.at(derivatives[k], places)),
            monomials: from_fn(|k| slot.at(&slot.monomials[1 + k], places)),
            level: trend[0],
            slopes: from_fn(|k| trend[1 + k]),
        }
    }

    /// Rows that only this slot gives weight to.
    #[inline(always)]
    fn add_unshared<const HIGHER: bool>(
        &self,
        lane: usize,
        factors: &Factors,
        others: Lanes,
        sums: &mut Powers,
        fused: Fused,
    ) {
        let (factors, mut powers) = (*factors, *sums);
        let constant = factors[0] * others + self.level;
        for (i, weight) in self.weights.iter().enumerate() {
            let mut psi = constant;
            for k in 0..N {
                psi = fused.mul_add(factors[1 + k], self.derivatives[k][i], psi);
            }
            for k in 0..M {
                psi = fused.mul_add(self.slopes[k], self.monomials[k][i][lane % LANES], psi);
            }
            add_powers::<HIGHER>(psi * weight[lane % LANES], &mut powers, fused);
        }
        *sums = powers;
    }

    /// Rows in the range of both slots, for one lane of this, the first.
    #[inline(always)]
    fn add_shared<const HIGHER: bool>(
        &self,
        second: &Self,
        lane: usize,
        factors: &Factors,
        sums: &mut Powers,
        fused: Fused,
    ) {
        let (factors, mut powers, lane) = (*factors, *sums, lane % LANES);
        for (i, weight) in self.weights.iter().enumerate() {
            let mut psi = fused.mul_add(factors[0], second.others[i], self.level);
            let mut psi2 = fused.mul_add(factors[0], self.others[i][lane], second.level);
            for k in 0..N {
                psi = fused.mul_add(factors[1 + k], self.derivatives[k][i], psi);
                psi2 = fused.mul_add(factors[1 + k], second.derivatives[k][i][lane], psi2);
            }
            for k in 0..M {
                psi = fused.mul_add(self.slopes[k], self.monomials[k][i][lane], psi);
                psi2 = fused.mul_add(second.slopes[k], second.monomials[k][i], psi2);
            }
            let value = fused.mul_add(psi, weight[lane], psi2 * second.weights[i]);
            add_powers::<HIGHER>(value, &mut powers, fused);
        }
        *sums = powers;
    }
}
