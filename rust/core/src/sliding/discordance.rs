//! How many rows of its window a row is discordant with.

use std::borrow::Cow;
use std::ops::Range;

use super::counts::Counter;
use crate::data::{Ranked, counting_sort, gather, scatter};

/// The rows in the order of one column, with ties in the order of the other. A pair with a tie
/// then comes in the same order for both columns, and so is not discordant.
pub fn order_by<'a>(column: &'a Ranked, other: &Ranked) -> Cow<'a, [u32]> {
    if !column.has_ties() {
        return Cow::Borrowed(&column.order);
    }
    let mut places = gather(&column.levels(), &other.order);
    counting_sort(&mut places, column.n_distinct);
    scatter(&other.order, &places).into()
}

/// For each row, `K` words of bits that mark the discordant rows near it: those in its own word of
/// 64 rows, and in `K / 2` words on either side. O(m / 64) for each row.
pub struct Nearby<const K: usize>(Vec<[u64; K]>);

impl<const K: usize> Nearby<K> {
    #[inline(always)]
    pub fn new(orders: [&[u32]; 2]) -> Self {
        let mut bits = vec![[0; K]; orders[0].len()];
        for order in orders {
            let mut passed = vec![0u64; order.len() / 64 + K];
            for row in order.iter().map(|&row| row as usize) {
                let near: &mut [u64; K] = passed[row / 64..].first_chunk_mut().expect("padded");
                bits[row] = std::array::from_fn(|k| bits[row][k] ^ near[k]);
                near[K / 2] |= 1 << (row % 64);
            }
        }
        Self(bits)
    }
}

impl<const K: usize> Counter for Nearby<K> {
    #[inline(always)]
    fn count<const ENTERS: bool>(&mut self, row: usize, others: Range<usize>) -> i64 {
        // The bits from `first` to `last` are counted, of which one is the row's own zero.
        let bit = |other: usize| other + 64 * (K / 2) - row / 64 * 64;
        let (first, last) =
            if ENTERS { (bit(others.start), bit(row)) } else { (bit(row), bit(others.end - 1)) };
        let words = &self.0[row];
        let below = words[first / 64] & !(u64::MAX << (first % 64));
        let above = words[last / 64] & (u64::MAX << 1 << (last % 64));
        let mut count = 0;
        for k in if ENTERS { 0..K / 2 + 1 } else { K / 2..K } {
            let inside = if ENTERS { k >= first / 64 } else { k <= last / 64 };
            count += if inside { words[k].count_ones() } else { 0 };
        }
        (count - below.count_ones() - above.count_ones()).into()
    }
}

const ABSENT: i32 = i32::MAX;

/// Entries compared at a time, and strips that share a row of the coarser table.
const BLOCK: usize = 16;

/// The plane of ranks, cut both ways into strips. Tables count the window's rows in whole cells,
/// and a scan counts those in the row's own two strips. O(√m) for each row.
pub struct Strips {
    ranks: [Vec<u32>; 2],
    /// For each column and each rank in it, the rank in the other column if the row is present.
    present: [Vec<[i32; BLOCK]>; 2],
    /// A strip has 2^`bits` ranks.
    bits: u32,
    /// The length of a row of the tables, whose entry t counts the rows in strips below t.
    width: usize,
    /// One row for each column.
    margins: Vec<i32>,
    /// Of the second column: a row for each strip of the first, and one for each block of them.
    by_strip: Vec<i32>,
    by_block: Vec<i32>,
}

impl Strips {
    pub fn new(orders: [&[u32]; 2]) -> Self {
        let n = orders[0].len();
        let places: Vec<u32> = (0..n as u32).collect();
        let bits = n.ilog2() / 2 + 2;
        let width = n.div_ceil(1 << bits).next_multiple_of(BLOCK);
        Self {
            ranks: orders.map(|order| scatter(&places, order)),
            present: orders.map(|_| vec![[ABSENT; BLOCK]; n.div_ceil(BLOCK)]),
            bits,
            width,
            margins: vec![0; 2 * width],
            by_strip: vec![0; width * width],
            by_block: vec![0; width * width / BLOCK],
        }
    }

    /// Of the present rows before `rank` in its strip of a column: how many there are, less twice
    /// those whose other rank is below `bound`.
    #[inline(always)]
    fn scan(&self, column: usize, rank: usize, bound: usize) -> i32 {
        let score = |other: i32| i32::from(other != ABSENT) - 2 * i32::from(other < bound as i32);
        let blocks = &self.present[column][(rank >> self.bits << self.bits) / BLOCK..=rank / BLOCK];
        let (last, whole) = blocks.split_last().expect("it holds the rank");
        let before = (rank % BLOCK) as i32;
        let part =
            last.iter().zip(0..).map(|(&other, k)| if k < before { score(other) } else { 0 });
        part.sum::<i32>() + whole.as_flattened().iter().map(|&other| score(other)).sum::<i32>()
    }
}

impl Counter for Strips {
    /// Discordant rows are those below in a, plus those below in b, less twice those below in both.
    #[inline(always)]
    fn count<const ENTERS: bool>(&mut self, row: usize, _: Range<usize>) -> i64 {
        let [a, b] = [0, 1].map(|column| self.ranks[column][row] as usize);
        let (strip_a, strip_b, width) = (a >> self.bits, b >> self.bits, self.width);
        let down = |table: &[i32], rows: Range<usize>| -> i64 {
            rows.map(|index| i64::from(table[index * width + strip_b])).sum()
        };
        let cells = down(&self.by_block, 0..strip_a / BLOCK)
            + down(&self.by_strip, strip_a / BLOCK * BLOCK..strip_a);
        let margins = i64::from(self.margins[strip_a]) + i64::from(self.margins[width + strip_b]);
        let strips = self.scan(0, a, b) + self.scan(1, b, strip_a << self.bits);

        let add = |table: &mut [i32], index: usize, strip: usize| {
            for (count, t) in table[index * width..][..width].iter_mut().zip(0..) {
                *count += if t > strip as i32 { 2 * i32::from(ENTERS) - 1 } else { 0 };
            }
        };
        add(&mut self.margins, 0, strip_a);
        add(&mut self.margins, 1, strip_b);
        add(&mut self.by_strip, strip_a, strip_b);
        add(&mut self.by_block, strip_a / BLOCK, strip_b);
        self.present[0].as_flattened_mut()[a] = if ENTERS { b as i32 } else { ABSENT };
        self.present[1].as_flattened_mut()[b] = if ENTERS { a as i32 } else { ABSENT };
        margins + i64::from(strips) - 2 * cells
    }
}
