//! A stable distribution sort of finite numbers, in linear time on smooth data.
//!
//! Sorting is most of the cost of the cheaper statistics, and comparison sorts are several times
//! slower. Long input is first dealt into cache-sized buckets between sampled splitters; each
//! bucket is then spread by linear interpolation and finished by insertion.

use std::hint::select_unpredictable;
use std::ops::Range;

use crate::parallel;

const BUCKET_LEN: usize = 4096;
const MAX_BUCKETS: usize = 2048;
const INSERTION_LEN: usize = 24;
const MAX_DEPTH: u32 = 4;

/// Numbers in increasing order, with the position that each had. Ties keep their order.
#[derive(Default)]
pub struct Sorted {
    pub values: Vec<f64>,
    pub order: Vec<u32>,
}

type Piece<'a> = (&'a [f64], &'a [u32]);

impl Sorted {
    pub fn new(input: &[f64]) -> Self {
        let len = input.len();
        if input.is_sorted() {
            let order = parallel::tabulate(len, |i| i as u32);
            return Self { values: parallel::tabulate(len, |i| input[i]), order };
        }
        let mut sorted = Self::zeroed(len);
        if len <= 4 * BUCKET_LEN {
            let order: Vec<u32> = (0..len as u32).collect();
            spread(&[(input, &order)], &mut sorted.values, &mut sorted.order, 0);
            return sorted;
        }
        let splitters = Splitters::sample(input);
        let part_len = (32 * splitters.0.len()).max(len / 16).min(1 << 18);
        let parts = parallel::map(input.chunks(part_len).enumerate(), |(part, values)| {
            splitters.deal(values, (part * part_len) as u32)
        });
        let (mut values, mut order) = (&mut sorted.values[..], &mut sorted.order[..]);
        let buckets = (0..splitters.0.len()).map(|bucket| {
            let pieces: Vec<Piece> = parts.iter().map(|part| part.piece(bucket)).collect();
            let len: usize = pieces.iter().map(|piece| piece.0.len()).sum();
            let fits = "the buckets add up to the input";
            let values = values.split_off_mut(..len).expect(fits);
            (pieces, values, order.split_off_mut(..len).expect(fits))
        });
        parallel::map(buckets, |(pieces, values, order)| spread(&pieces, values, order, 0));
        sorted
    }

    fn zeroed(len: usize) -> Self {
        Self { values: vec![0.0; len], order: vec![0; len] }
    }

    /// The entries whose positions lie in either of two ranges, renumbered from 0 without the gap.
    pub fn restrict(&self, first: Range<usize>, second: Range<usize>) -> Self {
        let len = first.len() + second.len();
        let mut kept = Self::zeroed(len + 1);
        let [start, split, next] = [first.start, first.len(), second.start].map(|x| x as u32);
        let (values, order) = (&mut kept.values[..], &mut kept.order[..]);
        // Writing every entry and advancing only past the wanted ones avoids a random branch.
        let mut count = 0;
        let mut keep = |value: f64, local: u32| {
            (values[count], order[count]) = (value, local);
            count += usize::from((local as usize) < len);
        };
        let entries = self.values.iter().zip(&self.order);
        if second.is_empty() {
            entries.for_each(|(&value, &position)| keep(value, position.wrapping_sub(start)));
        } else {
            for (&value, &position) in entries {
                let in_first = position.wrapping_sub(start);
                let in_second = position.wrapping_sub(next).saturating_add(split);
                keep(value, select_unpredictable(in_first < split, in_first, in_second));
            }
        }
        kept.values.truncate(len);
        kept.order.truncate(len);
        kept
    }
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

/// Calls `place(i, destination)` for a stable arrangement of `0..len` by `key(i) < n_keys`, and
/// returns where each key starts, followed by `len`.
#[inline(always)]
pub fn counting_sort(
    len: usize,
    n_keys: usize,
    key: impl Fn(usize) -> usize,
    mut place: impl FnMut(usize, usize),
) -> Vec<u32> {
    let mut next = vec![0u32; n_keys + 2];
    (0..len).for_each(|i| next[key(i) + 2] += 1);
    accumulate(&mut next);
    for i in 0..len {
        let destination = &mut next[key(i) + 1];
        place(i, *destination as usize);
        *destination += 1;
    }
    next.pop();
    next
}

/// Turns counts into running totals and returns the largest count.
fn accumulate(counts: &mut [u32]) -> u32 {
    let (mut total, mut largest) = (0, 0);
    for count in counts {
        largest = largest.max(*count);
        total += *count;
        *count = total;
    }
    largest
}

/// The lower ends of a power-of-two number of buckets, as integers that order like the numbers.
struct Splitters(Vec<i64>);

/// A part of the input, arranged by bucket.
struct Dealt {
    entries: Sorted,
    starts: Vec<u32>,
}

impl Splitters {
    fn sample(input: &[f64]) -> Self {
        const OVERSAMPLING: usize = 4;
        let n_buckets = (input.len() / BUCKET_LEN).next_power_of_two().min(MAX_BUCKETS);
        let mut keys: Vec<i64> = (0..(n_buckets * OVERSAMPLING) as u64)
            // Steps of the golden ratio fall in with no period of the data.
            .map(|i| (i.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32) * input.len() as u64)
            .map(|position| Self::key(input[(position >> 32) as usize]))
            .collect();
        keys.sort_unstable();
        Self(keys.into_iter().step_by(OVERSAMPLING).collect())
    }

    #[inline(always)]
    fn key(value: f64) -> i64 {
        let bits = (value + 0.0).to_bits() as i64; // Adding zero makes −0 equal to 0.
        bits ^ ((bits >> 63) & i64::MAX)
    }

    /// Binary searches run side by side, so that their loads overlap.
    #[inline(always)]
    fn buckets<const N: usize>(&self, values: [f64; N]) -> [u16; N] {
        let keys = values.map(Self::key);
        let mut buckets = [0; N];
        let mut step = self.0.len() / 2;
        while step > 0 {
            for (bucket, key) in buckets.iter_mut().zip(keys) {
                let next = *bucket + step;
                *bucket = select_unpredictable(self.0[next] <= key, next, *bucket);
            }
            step /= 2;
        }
        buckets.map(|bucket| bucket as u16)
    }

    fn deal(&self, values: &[f64], first: u32) -> Dealt {
        let (fours, rest) = values.as_chunks::<4>();
        let mut buckets: Vec<u16> = Vec::with_capacity(values.len());
        fours.iter().for_each(|&four| buckets.extend_from_slice(&self.buckets(four)));
        buckets.extend(rest.iter().flat_map(|&value| self.buckets([value])));
        let mut entries = Sorted::zeroed(values.len());
        let (out, order) = (&mut entries.values[..], &mut entries.order[..]);
        let place = |i: usize, to: usize| (out[to], order[to]) = (values[i], first + i as u32);
        let starts = counting_sort(values.len(), self.0.len(), |i| buckets[i].into(), place);
        Dealt { entries, starts }
    }
}

impl Dealt {
    fn piece(&self, bucket: usize) -> Piece<'_> {
        let range = self.starts[bucket] as usize..self.starts[bucket + 1] as usize;
        (&self.entries.values[range.clone()], &self.entries.order[range])
    }
}

/// Sorts the concatenation of `pieces` into `values` and `order`.
fn spread(pieces: &[Piece], values: &mut [f64], order: &mut [u32], depth: u32) {
    let (low, high) = extremes(pieces.iter().map(|piece| piece.0));
    if low >= high || depth == MAX_DEPTH {
        let entries = pieces.iter().flat_map(|(v, o)| v.iter().copied().zip(o.iter().copied()));
        let mut entries: Vec<(f64, u32)> = entries.collect();
        if low < high {
            entries.sort_by_key(|entry| Splitters::key(entry.0));
        }
        return entries.into_iter().enumerate().for_each(|(i, e)| (values[i], order[i]) = e);
    }
    let n_slots = (2 * values.len()).min(1 << 20);
    let scale = n_slots as f64 / (high - low);
    let mut slots: Vec<u32> = Vec::with_capacity(values.len());
    for piece in pieces {
        slots.extend(piece.0.iter().map(|value| whole_part((value - low) * scale, n_slots)));
    }
    let mut next = vec![0u32; n_slots + 2];
    slots.iter().for_each(|&slot| next[slot as usize + 1] += 1);
    let fullest = accumulate(&mut next);
    let mut slots = slots.iter();
    for piece in pieces {
        for ((&value, &position), &slot) in piece.0.iter().zip(piece.1).zip(&mut slots) {
            let to = &mut next[slot as usize];
            (values[*to as usize], order[*to as usize]) = (value, position);
            *to += 1;
        }
    }
    if fullest as usize > INSERTION_LEN {
        let mut start = 0;
        for end in next.iter().map(|&end| end as usize) {
            if end - start > INSERTION_LEN && !values[start..end].is_sorted() {
                let crowd = (values[start..end].to_vec(), order[start..end].to_vec());
                let (values, order) = (&mut values[start..end], &mut order[start..end]);
                spread(&[(&crowd.0, &crowd.1)], values, order, depth + 1);
            }
            start = end;
        }
    }
    insertion_sort(values, order);
}

/// The nearest integer in `0..=most`, by arithmetic that vectorises where a cast would not.
#[inline(always)]
fn whole_part(x: f64, most: usize) -> u32 {
    let x = if x > 0.0 { x } else { 0.0 };
    let x = if x < most as f64 { x } else { most as f64 };
    (x + (1u64 << 52) as f64).to_bits() as u32
}

fn extremes<'a>(pieces: impl Iterator<Item = &'a [f64]>) -> (f64, f64) {
    let (mut low, mut high) = ([f64::INFINITY; 4], [f64::NEG_INFINITY; 4]);
    let mut include = |lane: usize, value: f64| {
        low[lane] = if value < low[lane] { value } else { low[lane] };
        high[lane] = if value > high[lane] { value } else { high[lane] };
    };
    for (fours, rest) in pieces.map(<[f64]>::as_chunks::<4>) {
        fours.iter().for_each(|four| (0..4).for_each(|lane| include(lane, four[lane])));
        rest.iter().for_each(|&value| include(0, value));
    }
    (low.into_iter().fold(low[0], f64::min), high.into_iter().fold(high[0], f64::max))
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

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn agrees_with_a_stable_comparison_sort() {
        let shapes: [fn(f64) -> f64; 7] = [
            |u| u,
            |u| (u * 5.0).floor(),
            |u| (1400.0 * (u - 0.5)).exp(),
            |u| (u - 0.5) * f64::MAX * 2.0,
            |u| u * 1e-320,
            |u| 1e9 + (u * 1000.0).round() * 1e-6,
            |u| if u < 0.9 { 0.0f64.copysign(u - 0.5) } else { u - 0.95 },
        ];
        let mut rng = rand_pcg::Pcg64::seed_from_u64(1);
        for (shape, len) in itertools::iproduct!(shapes, [0, 1, 2, 30, 5000, 70_001]) {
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
