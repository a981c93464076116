//! A sorted column with its ties, and the part of it that some rows make up.

use std::hint::select_unpredictable;
use std::ops::Range;

use multiversion::multiversion;

use super::{Sorted, pieces};
use crate::parallel;

/// A column in increasing order.
pub struct Ranked {
    /// May be empty, if none is repeated and only the order was asked for.
    pub values: Vec<f64>,
    pub order: Vec<u32>,
    pub n_distinct: usize,
}

impl Ranked {
    pub fn new(Sorted { values, order }: Sorted) -> Self {
        let parts = pieces(1..values.len(), 1 << 16);
        let repeats = parallel::map(parts, |part| count_repeats(&values[part.start - 1..part.end]));
        Self { n_distinct: order.len() - repeats.iter().sum::<usize>(), values, order }
    }

    pub fn has_ties(&self) -> bool {
        self.n_distinct < self.order.len()
    }

    /// The values, if any is repeated.
    pub fn ties(&self) -> Option<&[f64]> {
        self.has_ties().then_some(&self.values)
    }

    /// The positions of each distinct value.
    #[inline(always)]
    pub fn runs(&self) -> impl Iterator<Item = Range<usize>> {
        let (ties, mut end) = (self.ties(), 0);
        (0..self.n_distinct).map(move |_| {
            let start = end;
            end += ties.map_or(1, |y| y[start..].iter().take_while(|&&v| v == y[start]).count());
            start..end
        })
    }

    /// For each row, the number of distinct smaller values.
    pub fn levels(&self) -> Vec<u32> {
        let mut levels = vec![0; self.order.len()];
        let Some(values) = self.ties() else {
            self.order.iter().enumerate().for_each(|(i, &row)| levels[row as usize] = i as u32);
            return levels;
        };
        let mut level = 0;
        for (pair, &row) in values.windows(2).zip(&self.order[1..]) {
            level += u32::from(pair[0] != pair[1]);
            levels[row as usize] = level;
        }
        levels
    }

    /// The rows that lie in either of two ranges, renumbered from 0 without the gap. O(n).
    pub fn restrict(&self, ranges: [Range<usize>; 2], with_values: bool) -> Self {
        let values = (with_values || self.has_ties()).then_some(&self.values[..]);
        Self::new(restrict(&self.order, values, ranges))
    }
}

#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn count_repeats(values: &[f64]) -> usize {
    values.iter().zip(&values[1..]).map(|(a, b)| usize::from(a == b)).sum()
}

/// Two ranges of rows, each as its start and its length.
type Wanted = [[u32; 2]; 2];

fn restrict(order: &[u32], values: Option<&[f64]>, ranges: [Range<usize>; 2]) -> Sorted {
    let len = ranges[0].len() + ranges[1].len();
    let wanted = ranges.map(|range| [range.start as u32, range.len() as u32]);
    let mut kept = Sorted {
        values: Vec::with_capacity(values.map_or(0, |_| len)),
        order: Vec::with_capacity(len),
    };
    let (mut rows, mut indices) = ([0; PAGE + 8], [0; PAGE + 8]);
    for page in pieces(0..order.len(), PAGE) {
        let count = select(&order[page.clone()], wanted, &mut rows, values.map(|_| &mut indices));
        kept.order.extend_from_slice(&rows[..count]);
        if let Some(values) = values.map(|values| &values[page]) {
            kept.values.extend(indices[..count].iter().map(|&i| values[i as usize]));
        }
    }
    kept
}

const PAGE: usize = 1024;

/// Writes the wanted rows of a page, renumbered, and their indices in it if asked, and counts them.
fn select(
    page: &[u32],
    wanted: Wanted,
    rows: &mut [u32; PAGE + 8],
    mut indices: Option<&mut [u32; PAGE + 8]>,
) -> usize {
    let (mut count, mut done) = (0, 0);
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("popcnt") {
        // SAFETY: the processor has these instructions.
        (count, done) = (
            unsafe { select_eights(page, wanted, rows, indices.as_deref_mut()) },
            page.len() / 8 * 8,
        );
    }
    let [[start, len], [second_start, second_len]] = wanted;
    // Writing every row and advancing only past the wanted ones avoids a random branch.
    for (index, &row) in page.iter().enumerate().skip(done) {
        let (first, second) = (row.wrapping_sub(start), row.wrapping_sub(second_start));
        rows[count] = select_unpredictable(first < len, first, second.wrapping_add(len));
        if let Some(indices) = &mut indices {
            indices[count] = index as u32;
        }
        count += usize::from((first < len) | (second < second_len));
    }
    count
}

/// The same for each whole eight of rows, by a permutation that the compiler would not find.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,popcnt")]
fn select_eights(
    page: &[u32],
    wanted: Wanted,
    rows: &mut [u32; PAGE + 8],
    mut indices: Option<&mut [u32; PAGE + 8]>,
) -> usize {
    use std::arch::x86_64::*;
    use std::mem::transmute;

    use crate::lanes::prefetch_at;

    /// For each byte, the places of its ones.
    static ONES: [[u32; 8]; 256] = {
        let (mut table, mut byte) = ([[0; 8]; 256], 1usize);
        while byte < 256 {
            table[byte] = table[byte - (1 << byte.ilog2())];
            table[byte][byte.count_ones() as usize - 1] = byte.ilog2();
            byte += 1;
        }
        table
    };
    // SAFETY: both types are 32 bytes, and any bits are valid for either.
    let vector = |items: [u32; 8]| unsafe { transmute::<[u32; 8], __m256i>(items) };
    // SAFETY: as above.
    let array = |items: __m256i| unsafe { transmute::<__m256i, [u32; 8]>(items) };
    let at_least = |a, b| _mm256_cmpeq_epi32(_mm256_max_epu32(a, b), a);
    let [start, len] = [vector([wanted[0][0]; 8]), vector([wanted[0][1]; 8])];
    let [second_start, second_len] = [vector([wanted[1][0]; 8]), vector([wanted[1][1]; 8])];
    let mut count = 0;
    for (i, &eight) in page.as_chunks::<8>().0.iter().enumerate() {
        prefetch_at(page, 8 * i + PAGE);
        let first = _mm256_sub_epi32(vector(eight), start);
        let second = _mm256_sub_epi32(vector(eight), second_start);
        let not_first = at_least(first, len);
        let renumbered = _mm256_blendv_epi8(first, _mm256_add_epi32(second, len), not_first);
        let unwanted = _mm256_and_si256(not_first, at_least(second, second_len));
        let byte = !_mm256_movemask_ps(_mm256_castsi256_ps(unwanted)) as u8;
        let places = vector(ONES[byte as usize]);
        rows[count..][..8].copy_from_slice(&array(_mm256_permutevar8x32_epi32(renumbered, places)));
        if let Some(indices) = &mut indices {
            let first = vector([8 * i as u32; 8]);
            indices[count..][..8].copy_from_slice(&array(_mm256_add_epi32(places, first)));
        }
        count += byte.count_ones() as usize;
    }
    count
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn a_restricted_column_is_its_rows_sorted() {
        let mut rng = rand_pcg::Pcg64::seed_from_u64(2);
        let cases = [[0..5001, 0..0], [7..3000, 0..0], [0..10, 2500..5001], [0..0, 0..0]];
        for (levels, ranges) in itertools::iproduct!([40, u32::MAX], cases) {
            let y: Vec<f64> = (0..5001).map(|_| rng.random_range(0..levels).into()).collect();
            let expected = Sorted::new(&ranges.clone().map(|range| &y[range]).concat());
            let whole = Ranked::new(Sorted::new(&y));
            let [ranks, full] = [false, true].map(|values| whole.restrict(ranges.clone(), values));
            assert!(full.values == expected.values && full.order == expected.order);
            assert!(ranks.order == full.order && ranks.ties() == full.ties());
        }
    }
}
