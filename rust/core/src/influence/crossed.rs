//! The powers of the influence values on crossed tiles, which are never stored.
//!
//! A row's influence on a pair of points is w·ψ for each slot, where ψ is linear in the weight that
//! the other slot has on all the other rows, and in a few derivatives of the sums.

use std::array::from_fn;
use std::ops::Range;

use multiversion::multiversion;

use super::covariance::{Powers, add_powers};
use crate::data::overlap;
use crate::lanes::{Fused, LANES, Lanes, fused};
use crate::windows::{Weights, Window};

pub const MOST_DERIVATIVES: usize = 3;

/// The factors in ψ of the weight of the other rows, and then of each derivative.
pub type Factors = [Lanes; 1 + MOST_DERIVATIVES];

/// For each slot, the derivatives by its weights over its range, with a lane for each of the other
/// slot's points.
pub type Derivatives<'a> = [[&'a [Lanes]; MOST_DERIVATIVES]; 2];

/// One slot of a tile, at some rows that are laid out in places.
pub struct Slot<'a> {
    /// The places outside which the weights are zero, and the weights there.
    pub range: Range<usize>,
    weights: &'a [Lanes],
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
        Self { range, weights, windows, total, others }
    }

    /// The part at some places of an array over the range.
    #[inline(always)]
    fn at<'b>(&self, values: &'b [Lanes], places: &Range<usize>) -> &'b [Lanes] {
        &values[places.start - self.range.start..][..places.len()]
    }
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
    pub fn new(blocks: &[Factors], n_derivatives: usize, higher: bool) -> Self {
        fn kernels<const H: bool>() -> [AddTile; 1 + MOST_DERIVATIVES] {
            [add_tile::<0, H>, add_tile::<1, H>, add_tile::<2, H>, add_tile::<3, H>]
        }
        let rows = blocks.chunks(LANES).flat_map(|tile| [tile, &transpose(tile)].concat());
        let factors = rows.map(|row| (row != Factors::default()).then_some(row)).collect();
        let kernels = if higher { kernels::<true>() } else { kernels::<false>() };
        Self { factors, add: kernels[n_derivatives] }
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

#[multiversion(targets("x86_64+avx2+fma"))]
fn add_tile<const N: usize, const HIGHER: bool>(
    slots: [&Slot; 2],
    derivatives: &Derivatives,
    factors: &[Option<Factors>],
    sums: &mut [Powers],
) {
    let shared = overlap(&slots[0].range, &slots[1].range);
    for (index, (factors, sums)) in factors.iter().zip(sums).enumerate() {
        let Some(factors) = factors else { continue };
        let (slot, lane) = (index / LANES, index % LANES);
        let (own, others) = (slots[slot], slots[1 - slot].total);
        for unshared in [0..shared.start, shared.end..usize::MAX] {
            let places = overlap(&own.windows[lane], &unshared);
            if !places.is_empty() {
                let weights = own.at(own.weights, &places);
                let derivatives = from_fn(|k| own.at(derivatives[slot][k], &places));
                add_unshared::<N, HIGHER>(
                    weights,
                    lane,
                    derivatives,
                    factors,
                    others,
                    sums,
                    fused!(),
                );
            }
        }
        if slot == 0 && !shared.is_empty() {
            add_shared::<N, HIGHER>(slots, derivatives, &shared, lane, factors, sums, fused!());
        }
    }
}

/// Rows that only one slot gives weight to.
#[inline(always)]
fn add_unshared<const N: usize, const HIGHER: bool>(
    weights: &[Lanes],
    lane: usize,
    derivatives: [&[Lanes]; N],
    factors: &Factors,
    others: Lanes,
    sums: &mut Powers,
    fused: Fused,
) {
    let (factors, mut powers) = (*factors, *sums);
    let constant = factors[0] * others;
    for (i, weight) in weights.iter().enumerate() {
        let mut psi = constant;
        for k in 0..N {
            psi = fused.mul_add(factors[1 + k], derivatives[k][i], psi);
        }
        add_powers::<HIGHER>(psi * weight[lane % LANES], &mut powers, fused);
    }
    *sums = powers;
}

/// Rows in the range of both slots, for one lane of the first.
#[inline(always)]
fn add_shared<const N: usize, const HIGHER: bool>(
    [first, second]: [&Slot; 2],
    derivatives: &Derivatives,
    places: &Range<usize>,
    lane: usize,
    factors: &Factors,
    sums: &mut Powers,
    fused: Fused,
) {
    let (factors, mut powers, lane) = (*factors, *sums, lane % LANES);
    let (weights, others) = (first.at(first.weights, places), first.at(&first.others, places));
    let (weights2, others2) =
        (second.at(second.weights, places), second.at(&second.others, places));
    let by_first: [_; N] = from_fn(|k| first.at(derivatives[0][k], places));
    let by_second: [_; N] = from_fn(|k| second.at(derivatives[1][k], places));
    for i in 0..places.len() {
        let (mut psi, mut psi2) = (factors[0] * others2[i], factors[0] * others[i][lane]);
        for k in 0..N {
            psi = fused.mul_add(factors[1 + k], by_first[k][i], psi);
            psi2 = fused.mul_add(factors[1 + k], by_second[k][i][lane], psi2);
        }
        add_powers::<HIGHER>(
            fused.mul_add(psi, weights[i][lane], psi2 * weights2[i]),
            &mut powers,
            fused,
        );
    }
    *sums = powers;
}
