//! Sorts categories, statuses and other whole numbers of a short range by counting them.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use multiversion::multiversion;

use crate::lanes::{extremes, nearest_whole, prefetch};
use crate::parallel;

/// Shorter input is as fast to sort by any means.
const FEWEST_VALUES: usize = 4096;

/// With more counters than this, scattering the positions would leave the cache.
const WIDEST_RANGE: usize = 1 << 16;

/// The sorted values and their former positions, or `None` if they are not such numbers.
pub fn sort_whole_numbers(input: &[f64]) -> Option<(Vec<f64>, Vec<u32>)> {
    let len = input.len();
    if len < FEWEST_VALUES {
        return None;
    }
    let most = WIDEST_RANGE.min(len / 4) as f64;
    // A first look turns most other input away.
    whole_range(&input[..64], most)?;
    let part_len = len.div_ceil(4).max(1 << 16);
    let parts = || input.chunks(part_len);
    let ranges = parallel::map(parts(), |part| whole_range(part, most));
    let ranges: Vec<[f64; 2]> = ranges.into_iter().collect::<Option<_>>()?;
    let [low, high] = whole_range(ranges.as_flattened(), most)?;
    let span = (high - low) as usize;
    let key = move |value: f64| nearest_whole(value - low, span) as usize;

    let mut places = parallel::map(parts(), |part| {
        let mut counts = vec![0u32; span + 1];
        part.iter().for_each(|&value| counts[key(value)] += 1);
        counts
    });
    let (mut total, mut values) = (0, Vec::with_capacity(len));
    for key in 0..=span {
        for places in &mut places {
            total += std::mem::replace(&mut places[key], total);
        }
        values.resize(total as usize, low + key as f64);
    }
    // The parts write to different places, which atomics let the compiler accept at no cost.
    let order: Vec<AtomicU32> = parallel::zeros(len);
    let firsts = (0u32..).step_by(part_len);
    parallel::map(parts().zip(places).zip(firsts), |((part, mut places), first)| {
        for (&value, position) in part.iter().zip(first..) {
            let place = &mut places[key(value)];
            order.get(*place as usize + 16).inspect(|&ahead| prefetch(ahead));
            order[*place as usize].store(position, Relaxed);
            *place += 1;
        }
    });
    Some((values, order.into_iter().map(AtomicU32::into_inner).collect()))
}

/// The least and the largest value, if all are whole and lie at most `most` apart.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn whole_range(values: &[f64], most: f64) -> Option<[f64; 2]> {
    let (low, high) = extremes([values]);
    let are_whole = || values.iter().fold(true, |all, &value| all & (value == value.floor()));
    (high - low <= most && are_whole()).then_some([low, high])
}
