//! A stable sort of numbers that fit in the cache.
//!
//! Linear interpolation gives each a slot. They are put in the order of their slots by counting, or
//! on AVX-512 by a sorting network, and those that share a slot are then sorted among themselves.

use std::hint::select_unpredictable;

use itertools::Itertools;
use multiversion::multiversion;

use super::counting_sort;
use crate::lanes::{extremes, nearest_whole};

const INSERTION_LEN: usize = 24;
const MAX_DEPTH: u32 = 4;
/// Fewer values would be mostly padding, and more would leave the first-level cache.
#[cfg(target_arch = "x86_64")]
const NETWORK_LENS: std::ops::RangeInclusive<usize> = 64..=4096;

/// Some values, and the position that each had.
pub type Piece<'a> = (&'a [f64], &'a [u32]);

/// Sorts the concatenation of `pieces` into `values` and `order`.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
pub fn spread(pieces: &[Piece], values: &mut [f64], order: &mut [u32], depth: u32) {
    let (low, high) = extremes(pieces.iter().map(|piece| piece.0));
    if low >= high || depth == MAX_DEPTH {
        let entries = pieces.iter().flat_map(|(v, o)| v.iter().copied().zip(o.iter().copied()));
        let write = |(i, entry): (usize, (f64, u32))| (values[i], order[i]) = entry;
        if low >= high {
            return entries.enumerate().for_each(write);
        }
        // Adding zero makes −0 equal to 0.
        return entries
            .sorted_by(|a, b| (a.0 + 0.0).total_cmp(&(b.0 + 0.0)))
            .enumerate()
            .for_each(write);
    }
    #[cfg(target_arch = "x86_64")]
    if multiversion::target::target_cfg_f!(target_feature = "avx512f")
        && NETWORK_LENS.contains(&values.len())
    {
        // SAFETY: this version of the function runs only on AVX-512.
        #[allow(unused_unsafe, reason = "the other versions need it to compile")]
        return unsafe { by_network(pieces, (low, high), values, order, depth) };
    }
    let n_slots = values.len().min(1 << 20);
    let scale = n_slots as f64 / (high - low);
    let mut slots: Vec<u32> = Vec::with_capacity(values.len());
    for piece in pieces {
        slots.extend(piece.0.iter().map(|value| nearest_whole((value - low) * scale, n_slots)));
    }
    let starts = counting_sort(&mut slots, n_slots + 1);
    let (mut places, order) = (&slots[..], &mut order[..values.len()]);
    for piece in pieces {
        for ((&value, &position), &to) in piece.0.iter().zip(piece.1).zip(places) {
            (values[to as usize], order[to as usize]) = (value, position);
        }
        places = &places[piece.0.len()..];
    }
    let fullest =
        starts.iter().zip(&starts[1..]).fold(0, |most, (start, end)| most.max(end - start));
    if fullest as usize > INSERTION_LEN {
        let mut start = 0;
        for end in starts.iter().map(|&end| end as usize) {
            if end - start > INSERTION_LEN {
                sort_crowd(&mut values[start..end], &mut order[start..end], depth);
            }
            start = end;
        }
    }
    bubble(values, order);
    insertion_sort(values, order);
}

/// Sorts the values that share a slot.
fn sort_crowd(values: &mut [f64], order: &mut [u32], depth: u32) {
    if values.len() <= INSERTION_LEN {
        insertion_sort(values, order);
    } else if !values.is_sorted() {
        let crowd = (values.to_vec(), order.to_vec());
        spread(&[(&crowd.0, &crowd.1)], values, order, depth + 1);
    }
}

/// Packs each value's slot and its index into 32 bits. That allows a million slots or more, so few
/// values share one however skewed they are.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f")]
fn by_network(
    pieces: &[Piece],
    (low, high): (f64, f64),
    values: &mut [f64],
    order: &mut [u32],
    depth: u32,
) {
    let (inputs, orders): (Vec<_>, Vec<_>) = pieces.iter().copied().unzip();
    let (input, positions) = (inputs.concat(), orders.concat());
    let bits = values.len().next_power_of_two().ilog2();
    let (mut keys, most) = (vec![0; input.len()], (u32::MAX >> bits) as usize);
    let scale = most as f64 / (high - low);
    for (index, (key, value)) in keys.iter_mut().zip(&input).enumerate() {
        *key = nearest_whole((value - low) * scale, most) << bits | index as u32;
    }
    super::network::sort(&mut keys);
    for ((value, position), key) in values.iter_mut().zip(&mut *order).zip(&keys) {
        let index = (key & ((1 << bits) - 1)) as usize;
        (*value, *position) = (input[index], positions[index]);
    }
    let mut end = 0;
    while let Some(at) = first_descent(&values[end..]).map(|at| end + at) {
        let shares_slot = |key: &&u32| *key >> bits == keys[at] >> bits;
        let start = at - keys[..at].iter().rev().take_while(shares_slot).count();
        end = at + keys[at..].iter().take_while(shares_slot).count();
        sort_crowd(&mut values[start..end], &mut order[start..end], depth);
    }
}

/// The first index whose value is above the next.
#[inline(always)]
pub fn first_descent(values: &[f64]) -> Option<usize> {
    let ascends = |run: &[f64; 33]| (0..32).fold(true, |all, i| all & (run[i] <= run[i + 1]));
    let mut start = 0;
    while values[start..].first_chunk().is_some_and(ascends) {
        start += 32;
    }
    values[start..].windows(2).position(|pair| pair[0] > pair[1]).map(|at| start + at)
}

/// Carries each value past the smaller ones after it, with no branch to guess. That orders the
/// slots of two values, which are most of those that need it.
#[inline(always)]
fn bubble(values: &mut [f64], order: &mut [u32]) {
    let order = &mut order[..values.len()];
    let (mut largest, mut carried) = (values[0], order[0]);
    for i in 1..values.len() {
        let (value, position) = (values[i], order[i]);
        let sinks = value < largest;
        values[i - 1] = if value < largest { value } else { largest };
        largest = if largest > value { largest } else { value };
        order[i - 1] = select_unpredictable(sinks, position, carried);
        carried = select_unpredictable(sinks, carried, position);
    }
    (values[values.len() - 1], order[values.len() - 1]) = (largest, carried);
}

fn insertion_sort(values: &mut [f64], order: &mut [u32]) {
    let order = &mut order[..values.len()];
    for i in 1..values.len() {
        let (value, position) = (values[i], order[i]);
        if value < values[i - 1] {
            let mut hole = i;
            while hole > 0 && value < values[hole - 1] {
                (values[hole], order[hole]) = (values[hole - 1], order[hole - 1]);
                hole -= 1;
            }
            (values[hole], order[hole]) = (value, position);
        }
    }
}
