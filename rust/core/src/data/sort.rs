//! A stable distribution sort of finite numbers, in linear time on smooth data.
//!
//! Sorting is most of the cost of the cheaper statistics, and comparison sorts are several times
//! slower. Long input is first dealt into cache-sized buckets of about equal size, which are
//! then sorted one by one.

use std::mem::MaybeUninit;

use multiversion::multiversion;

use super::counting_sort;
use super::spread::{Piece, first_descent, spread};
use super::whole::sort_whole_numbers;
use crate::lanes::prefetch;
use crate::parallel;

const BUCKET_LEN: usize = 2048;
const MAX_BUCKETS: usize = 2048;

/// Numbers in increasing order, with the position that each had. Ties keep their order.
#[derive(Default)]
pub struct Sorted {
    pub values: Vec<f64>,
    pub order: Vec<u32>,
}

impl Sorted {
    pub fn new(input: &[f64]) -> Self {
        let len = input.len();
        if first_descent(input).is_none() {
            let order = parallel::tabulate(len, |i| i as u32);
            return Self { values: parallel::tabulate(len, |i| input[i]), order };
        }
        if let Some((values, order)) = sort_whole_numbers(input) {
            return Self { values, order };
        }
        if len <= 8 * BUCKET_LEN {
            let (mut sorted, order) = (Self::zeroed(len), (0..len as u32).collect::<Vec<_>>());
            spread(&[(input, &order)], &mut sorted.values, &mut sorted.order, 0);
            return sorted;
        }
        let buckets = Buckets::sample(input);
        let part_len = (32 * buckets.count).max(len / 16).min(1 << 18);
        let parts = parallel::map(input.chunks(part_len).enumerate(), |(part, values)| {
            deal(&buckets, values, (part * part_len) as u32)
        });
        let mut sorted = Self { values: Vec::with_capacity(len), order: Vec::with_capacity(len) };
        let mut values = &mut sorted.values.spare_capacity_mut()[..len];
        let mut order = &mut sorted.order.spare_capacity_mut()[..len];
        let shares = (0..buckets.count).map(|bucket| {
            let len: usize = parts.iter().map(|part| part.piece(bucket).0.len()).sum();
            let fits = "the buckets add up to the input";
            let values = values.split_off_mut(..len).expect(fits);
            (bucket, values, order.split_off_mut(..len).expect(fits))
        });
        parallel::map(shares, |(bucket, values, order)| {
            let pieces: Vec<Piece> = parts.iter().map(|part| part.piece(bucket)).collect();
            // The pieces are too short for the processor to fetch ahead by itself.
            for piece in pieces.iter().filter(|_| values.len() <= 8 * BUCKET_LEN) {
                prefetch(piece.0);
                prefetch(piece.1);
            }
            spread(&pieces, cleared(values), cleared(order), 0)
        });
        // SAFETY: the buckets add up to the input, and each has filled its share.
        unsafe {
            sorted.values.set_len(len);
            sorted.order.set_len(len);
        }
        sorted
    }

    fn zeroed(len: usize) -> Self {
        Self { values: vec![0.0; len], order: vec![0; len] }
    }
}

/// Clearing a bucket just before its scattered writes also brings it into the cache.
fn cleared<T: Copy + Default>(items: &mut [MaybeUninit<T>]) -> &mut [T] {
    items.fill(MaybeUninit::new(T::default()));
    // SAFETY: every item has just been written.
    unsafe { &mut *(std::ptr::from_mut(items) as *mut [T]) }
}

/// Ranks from 0, with tied values sharing their average.
pub fn midranks(values: &[f64]) -> Vec<f64> {
    let sorted = Sorted::new(values);
    let mut ranks = vec![0.0; values.len()];
    let mut start = 0;
    for run in sorted.values.chunk_by(|a, b| a == b) {
        for &position in &sorted.order[start..start + run.len()] {
            ranks[position as usize] = start as f64 + (run.len() - 1) as f64 / 2.0;
        }
        start += run.len();
    }
    ranks
}

/// An increasing map from numbers to buckets of about equal size.
///
/// Distances from the median are cut into cells by their leading bits, which resolves any skew and
/// any offset, and a sample of the input says which bucket each cell goes to.
struct Buckets {
    median: f64,
    /// The leading bits at and below which distances share the innermost cell.
    floor: i64,
    of_cell: Vec<u16>,
    count: usize,
}

/// A part of the input, arranged by bucket.
struct Dealt {
    entries: Sorted,
    starts: Vec<u32>,
}

impl Buckets {
    const CELL_BITS: u32 = 9;
    /// On each side of the median: 2^`CELL_BITS` for each of 16 doublings of the distance.
    const CELLS: i64 = 16 << Self::CELL_BITS;
    const OVERSAMPLING: usize = 4;

    fn sample(input: &[f64]) -> Self {
        let count = (input.len() / BUCKET_LEN).min(MAX_BUCKETS);
        let mut sample: Vec<f64> = (0..(count * Self::OVERSAMPLING) as u64)
            // Steps of the golden ratio fall in with no period of the data.
            .map(|i| (i.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32) * input.len() as u64)
            .map(|position| input[(position >> 32) as usize])
            .collect();
        sample.sort_unstable_by(f64::total_cmp);
        let (median, tail) = (sample[sample.len() / 2], sample.len() / 200);
        let reach = (median - sample[tail]).max(sample[sample.len() - 1 - tail] - median);
        let floor = (Self::leading_bits(2.0 * reach) - Self::CELLS).max(0);
        let mut buckets = Self { median, floor, of_cell: Vec::new(), count };
        for (&value, bucket) in sample.iter().step_by(Self::OVERSAMPLING).skip(1).zip(0..) {
            buckets.of_cell.resize(buckets.cell(value) as usize, bucket);
        }
        buckets.of_cell.resize(2 * Self::CELLS as usize + 1, count as u16 - 1);
        buckets
    }

    #[inline(always)]
    fn leading_bits(value: f64) -> i64 {
        (value.abs().to_bits() >> (52 - Self::CELL_BITS)) as i64
    }

    #[inline(always)]
    fn cell(&self, value: f64) -> u32 {
        let distance = value - self.median;
        let steps = (Self::leading_bits(distance) - self.floor).clamp(0, Self::CELLS);
        (Self::CELLS + if distance < 0.0 { -steps } else { steps }) as u32
    }
}

#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn deal(buckets: &Buckets, values: &[f64], first: u32) -> Dealt {
    let mut places = vec![0; values.len()];
    places.iter_mut().zip(values).for_each(|(place, &value)| *place = buckets.cell(value));
    places.iter_mut().for_each(|place| *place = buckets.of_cell[*place as usize].into());
    let starts = counting_sort(&mut places, buckets.count);
    let mut entries = Sorted::zeroed(values.len());
    let (out, order) = (&mut entries.values[..], &mut entries.order[..values.len()]);
    for (i, (&value, &to)) in values.iter().zip(&places).enumerate() {
        // Stores that miss the cache wait for each other, where prefetches overlap.
        if let Some(&ahead) = places.get(i + 16) {
            prefetch(&out[ahead as usize]);
            prefetch(&order[ahead as usize]);
        }
        (out[to as usize], order[to as usize]) = (value, first + i as u32);
    }
    Dealt { entries, starts }
}

impl Dealt {
    fn piece(&self, bucket: usize) -> Piece<'_> {
        let range = self.starts[bucket] as usize..self.starts[bucket + 1] as usize;
        (&self.entries.values[range.clone()], &self.entries.order[range])
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn agrees_with_a_stable_comparison_sort() {
        let shapes: [fn(f64) -> f64; 9] = [
            |u| (u * 300.0).floor() - 7.0,
            |u| if u < 0.9999 { (u * 9.0).floor() } else { u },
            |u| u,
            |u| (u * 5.0).floor(),
            |u| (1400.0 * (u - 0.5)).exp(),
            |u| (u - 0.5) * f64::MAX * 2.0,
            |u| u * 1e-320,
            |u| 1e9 + (u * 1000.0).round() * 1e-6,
            |u| if u < 0.9 { 0.0f64.copysign(u - 0.5) } else { u - 0.95 },
        ];
        let mut rng = rand_pcg::Pcg64::seed_from_u64(1);
        for (shape, len) in
            itertools::iproduct!(shapes, [0, 1, 2, 30, 129, 700, 4096, 5000, 70_001])
        {
            let input: Vec<f64> = (0..len).map(|_| shape(rng.random())).collect();
            let mut expected: Vec<u32> = (0..len).collect();
            expected.sort_by(|&a, &b| input[a as usize].partial_cmp(&input[b as usize]).unwrap());
            let sorted = Sorted::new(&input);
            assert!(sorted.order == expected);
            assert!(sorted.values.iter().eq(expected.iter().map(|&i| &input[i as usize])));
        }
    }

    #[test]
    fn ties_share_their_rank() {
        assert_eq!(midranks(&[3.0, 1.0, 3.0, 2.0]), [2.5, 0.0, 2.5, 1.0]);
    }
}
