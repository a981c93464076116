//! Σ weight·s(key − other key) over the keys added so far, in O(log keys) for each step.

use crate::lanes::{LANES, Lanes};

const DIGIT_BITS: usize = LANES.ilog2() as usize;

/// For each digit, the sign of every digit against it.
static SIGNS: [Lanes; LANES] = {
    let mut signs = [Lanes::ZERO; LANES];
    let mut cell = 0;
    while cell < LANES * LANES {
        let (added, asked) = (cell / LANES, cell % LANES);
        signs[added].0[asked] = (asked as i32 - added as i32).signum() as f64;
        cell += 1;
    }
    signs
};

/// An eight-way tree for `D` kinds of weight. A node holds the finished answer for each of its
/// branches, so adding is a vector operation, asking is one read, and ties count as exactly zero.
#[derive(Default)]
pub struct SignTree<const D: usize> {
    nodes: Vec<[Lanes; D]>,
    /// Where each level starts, from the leaves up.
    levels: Vec<usize>,
}

impl<const D: usize> SignTree<D> {
    pub fn clear(&mut self, n_keys: usize) {
        let (mut width, mut len) = (n_keys, 0);
        self.levels.clear();
        while width > 1 {
            width = width.div_ceil(LANES);
            self.levels.push(len);
            len += width;
        }
        self.nodes.clear();
        self.nodes.resize(len, [Lanes::ZERO; D]);
    }

    #[inline(always)]
    pub fn ask(&self, key: u32) -> [f64; D] {
        let (mut key, mut answer) = (key as usize, [0.0; D]);
        for start in &self.levels {
            let node = &self.nodes[start + (key >> DIGIT_BITS)];
            (0..D).for_each(|kind| answer[kind] += node[kind][key % LANES]);
            key >>= DIGIT_BITS;
        }
        answer
    }

    /// Adds a key, and returns what `ask` would, since a key counts zero against itself.
    #[inline(always)]
    pub fn add(&mut self, key: u32, weights: [f64; D]) -> [f64; D] {
        let (mut key, mut answer, nodes) = (key as usize, [0.0; D], &mut self.nodes[..]);
        for start in &self.levels {
            let (node, signs) = (&mut nodes[start + (key >> DIGIT_BITS)], SIGNS[key % LANES]);
            for kind in 0..D {
                answer[kind] += node[kind][key % LANES];
                node[kind] += signs * weights[kind];
            }
            key >>= DIGIT_BITS;
        }
        answer
    }
}
