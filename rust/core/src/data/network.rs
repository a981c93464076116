//! A bitonic sorting network for a few thousand integers, on AVX-512.
//!
//! The keys lie in a table of sixteen columns, whose order runs down each column in turn. Most
//! steps then compare whole rows, which takes two instructions and no shuffle. The compiler doesn't
//! find these instructions in plain loops.

use std::arch::x86_64::*;

const WIDTH: usize = 16;

/// The rows that a step keeps in registers.
const HELD: usize = 8;

type Row = __m512i;

/// Puts each of these pairs of rows in order. A function would not keep them in registers.
macro_rules! exchange {
    ($rows:ident, $(($i:literal, $j:literal)),*) => {
        $(($rows[$i], $rows[$j]) = ordered($rows[$i], $rows[$j]);)*
    };
}

#[target_feature(enable = "avx512f")]
pub fn sort(keys: &mut [u32]) {
    let height = keys.len().div_ceil(WIDTH).next_power_of_two().max(HELD);
    let mut rows = vec![_mm512_set1_epi32(-1); height];
    table(&mut rows).as_flattened_mut()[..keys.len()].copy_from_slice(keys);
    sort_table(&mut rows);
    for (column, keys) in keys.chunks_mut(height).enumerate() {
        keys.iter_mut().zip(table(&mut rows)).for_each(|(key, row)| *key = row[column % WIDTH]);
    }
}

fn table(rows: &mut [Row]) -> &mut [[u32; WIDTH]] {
    // SAFETY: both types are 64 bytes, any bits are valid for either, and a row is more aligned.
    unsafe { std::slice::from_raw_parts_mut(rows.as_mut_ptr().cast(), rows.len()) }
}

#[target_feature(enable = "avx512f")]
fn sort_table(rows: &mut [Row]) {
    for eight in rows.as_chunks_mut::<HELD>().0 {
        let mut held = *eight;
        // Batcher's odd-even merge sort.
        exchange!(held, (0, 1), (2, 3), (4, 5), (6, 7), (0, 2), (1, 3), (4, 6), (5, 7));
        exchange!(held, (1, 2), (5, 6), (0, 4), (1, 5), (2, 6), (3, 7), (2, 4), (3, 5));
        exchange!(held, (1, 2), (3, 4), (5, 6));
        *eight = held;
    }
    for len in (HELD.ilog2() + 1..=rows.len().ilog2()).map(|bits| 1 << bits) {
        for block in rows.chunks_exact_mut(len) {
            let (low, high) = block.split_at_mut(len / 2);
            for (a, b) in low.iter_mut().zip(high.iter_mut().rev()) {
                (*a, *b) = ordered(*a, *b);
            }
        }
        finish_merge(rows, len / 2);
    }
    merge_columns::<2>(rows);
    merge_columns::<4>(rows);
    merge_columns::<8>(rows);
    merge_columns::<16>(rows);
}

/// Merges sorted runs of `N / 2` columns in pairs.
#[inline]
#[target_feature(enable = "avx512f")]
fn merge_columns<const N: usize>(rows: &mut [Row]) {
    let (low, high) = rows.split_at_mut(rows.len() / 2);
    for (a, b) in low.iter_mut().zip(high.iter_mut().rev()) {
        let (least, most) = ordered(*a, swapped(*b, N - 1));
        let mut pair = [blend(least, most, N / 2), swapped(blend(most, least, N / 2), N - 1)];
        for row in &mut pair {
            for bit in [4, 2, 1] {
                if bit < N / 2 {
                    let (least, most) = ordered(*row, swapped(*row, bit));
                    *row = blend(least, most, bit);
                }
            }
        }
        [*a, *b] = pair;
    }
    finish_merge(rows, rows.len());
}

/// Sorts each block of `len` rows, whose columns are bitonic.
#[inline]
#[target_feature(enable = "avx512f")]
fn finish_merge(rows: &mut [Row], mut len: usize) {
    while len > HELD {
        for block in rows.chunks_exact_mut(len) {
            let (low, high) = block.split_at_mut(len / 2);
            if len == 2 * HELD {
                for (a, b) in low.iter_mut().zip(high) {
                    (*a, *b) = ordered(*a, *b);
                }
                continue;
            }
            let ((a, b), (c, d)) = (low.split_at_mut(len / 4), high.split_at_mut(len / 4));
            for (((a, b), c), d) in a.iter_mut().zip(b).zip(c).zip(d) {
                let mut held = [*a, *b, *c, *d];
                exchange!(held, (0, 2), (1, 3), (0, 1), (2, 3));
                [*a, *b, *c, *d] = held;
            }
        }
        len = HELD.max(len / 4);
    }
    for eight in rows.as_chunks_mut::<HELD>().0 {
        let mut held = *eight;
        exchange!(held, (0, 4), (1, 5), (2, 6), (3, 7), (0, 2), (1, 3), (4, 6), (5, 7));
        exchange!(held, (0, 1), (2, 3), (4, 5), (6, 7));
        *eight = held;
    }
}

#[inline]
#[target_feature(enable = "avx512f")]
fn ordered(a: Row, b: Row) -> (Row, Row) {
    (_mm512_min_epu32(a, b), _mm512_max_epu32(a, b))
}

/// Each column trades places with the one whose index differs in these bits.
#[inline]
#[target_feature(enable = "avx512f")]
fn swapped(row: Row, bits: usize) -> Row {
    let columns = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    _mm512_permutexvar_epi32(_mm512_xor_si512(columns, _mm512_set1_epi32(bits as i32)), row)
}

/// The columns of `b` whose index has this bit, and the others of `a`.
#[inline]
#[target_feature(enable = "avx512f")]
fn blend(a: Row, b: Row, bit: usize) -> Row {
    _mm512_mask_blend_epi32([0xAAAA, 0xCCCC, 0xF0F0, 0xFF00][bit.ilog2() as usize], a, b)
}
