//! The distinct codes of a column, with their totals, and the distinct rows of a matrix.

use hashbrown::HashTable;
use multiversion::multiversion;
use ndarray::ArrayView2;

use crate::error::{Result, require};

/// Each distinct row's first position, in order; and for every row, its index among those.
/// Expected O(rows), and the table stays in the cache when few rows are distinct.
pub fn distinct_rows(matrix: ArrayView2<f64>) -> (Vec<isize>, Vec<isize>) {
    let (values, width) = (matrix.as_standard_layout(), matrix.ncols().max(1));
    let values = values.as_slice().expect("a standard layout");
    let (mut firsts, mut table) = (Vec::new(), HashTable::<(u64, usize)>::new());
    let index_of = |(position, row): (usize, &[f64])| {
        let hash = hash(row);
        let is_equal = |&(other, index): &(u64, usize)| {
            other == hash && values[firsts[index] as usize * width..][..width] == *row
        };
        let index = table.find(hash, is_equal).map(|entry| entry.1).unwrap_or_else(|| {
            table.insert_unique(hash, (hash, firsts.len()), |entry| entry.0);
            firsts.push(position as isize);
            firsts.len() - 1
        });
        index as isize
    };
    let indices = values.chunks_exact(width).enumerate().map(index_of).collect();
    (firsts, indices)
}

/// The first position of each code from 0 to the largest, or −1 if it doesn't occur.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
pub fn first_positions(codes: &[u32]) -> Vec<isize> {
    let mut firsts = vec![-1; codes.iter().copied().fold(0, u32::max) as usize + 1];
    let mut unseen = firsts.len();
    for (position, &code) in codes.iter().enumerate() {
        if firsts[code as usize] < 0 {
            (firsts[code as usize], unseen) = (position as isize, unseen - 1);
            if unseen == 0 {
                break;
            }
        }
    }
    firsts
}

/// The sum of the values of each code below `size`.
pub fn totals(codes: &[u32], values: &[f64], size: usize) -> Result<Vec<f64>> {
    require(codes.len() == values.len(), "each value needs a code")?;
    let mut totals = vec![0.0; size];
    codes.iter().zip(values).for_each(|(&code, value)| totals[code as usize] += value);
    Ok(totals)
}

/// Folds a wide product, since round numbers differ only in their highest bits.
fn hash(row: &[f64]) -> u64 {
    row.iter().fold(0, |hash, value| {
        let bits = (value + 0.0).to_bits(); // −0 becomes 0.
        let product = u128::from(hash ^ bits.rotate_left(32)) * 0x9E37_79B9_7F4A_7C15;
        (product >> 64) as u64 ^ product as u64
    })
}
