//! Four-way trees over ranks that stay in the cache, however many ranks there are.
//!
//! Ranks are split into digits. Two rows are compared in the phase that holds the first digit on
//! which their ranks differ, and each phase takes the rows that agree on all the earlier digits
//! through a small tree, one such group at a time.

use std::ops::Range;

use crate::data::counting_sort;

/// Base-4 digits in a phase. A tree of lanes of this depth takes 350 kB.
const MAX_DEPTH: u32 = 6;

/// `depth` digits of the keys, above their `shift` lowest bits.
#[derive(Clone, Copy)]
pub struct Phase {
    shift: u32,
    depth: u32,
}

/// The phases for keys below `n_keys`, highest digits first.
pub fn phases(n_keys: usize) -> impl Iterator<Item = Phase> {
    let mut digits = n_keys.next_power_of_two().ilog2().div_ceil(2).max(1);
    (1..=digits.div_ceil(MAX_DEPTH)).rev().map(move |remaining| {
        let depth = digits.div_ceil(remaining);
        digits -= depth;
        Phase { shift: 2 * digits, depth }
    })
}

impl Phase {
    /// Only in the last phase does a leaf hold equal keys.
    pub fn is_last(self) -> bool {
        self.shift == 0
    }

    /// The number of sets of four siblings in the tree. The root's come first.
    pub fn tree_len(self) -> usize {
        (1 << (2 * self.depth)) / 3
    }

    /// The siblings that a key passes on its way down, and which of them it takes.
    #[inline(always)]
    pub fn descend(self, key: u32) -> impl Iterator<Item = (usize, usize)> {
        let (mut digits, mut next) = ((key >> self.shift) << (32 - 2 * self.depth), 0);
        (0..self.depth).map(move |_| {
            let step = (next, (digits >> 30) as usize);
            (next, digits) = (4 * next + 1 + step.1, digits << 2);
            step
        })
    }

    /// Each key's place in a stable arrangement by group, and the places of each group. `None` if
    /// there is only one group.
    pub fn group(self, keys: &[u32], n_keys: usize) -> Option<(Vec<u32>, Vec<Range<usize>>)> {
        let earlier = self.shift + 2 * self.depth;
        let n_groups = n_keys.div_ceil(1 << earlier);
        (n_groups > 1).then(|| {
            let mut places: Vec<u32> = keys.iter().map(|key| key >> earlier).collect();
            let starts = counting_sort(&mut places, n_groups);
            (places, starts.windows(2).map(|ends| ends[0] as usize..ends[1] as usize).collect())
        })
    }
}
