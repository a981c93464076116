//! A private copy of a caller's matrix, checked on the way.

use multiversion::multiversion;
use ndarray::{Array2, ArrayView2, ArrayViewD, Axis};

use crate::lanes::{LANES, prefetch_at};
use crate::parallel;

/// The matrix as (columns, rows), or `None` if any value is not finite.
pub fn finite_columns(matrix: ArrayView2<f64>) -> Option<Array2<f64>> {
    // Few enough rows that those fetched for one column are still in the cache for the next.
    const PART: usize = 1 << 13;
    let mut out = Array2::uninit((matrix.ncols(), matrix.nrows()));
    let parts = out.axis_chunks_iter_mut(Axis(1), PART).zip(matrix.axis_chunks_iter(Axis(0), PART));
    let finite = parallel::map(parts, |(mut out, part)| {
        let mut finite = true;
        for (mut out, column) in out.rows_mut().into_iter().zip(part.columns()) {
            column.assign_to(out.view_mut());
            // SAFETY: it has just been written.
            finite &= largest_size(unsafe { out.assume_init() }.view().into_dyn()).is_finite();
        }
        finite
    });
    // SAFETY: the parts cover every row, and each was written in every column.
    finite.into_iter().all(|finite| finite).then(|| unsafe { out.assume_init() })
}

/// The largest absolute value; NaN if any is NaN, and 0 if there are none.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
pub fn largest_size(values: ArrayViewD<f64>) -> f64 {
    // Sizes are in the order of their bits, with NaN last, and integers compare a vector at a time.
    let larger = |largest: i64, value: &f64| largest.max(value.abs().to_bits() as i64);
    let bits = match values.as_slice_memory_order() {
        Some(values) => {
            let ((parts, rest), mut largest) = (values.as_chunks::<32>(), [0; 32]);
            for (index, part) in parts.iter().enumerate() {
                (0..32).step_by(LANES).for_each(|at| prefetch_at(values, 32 * index + 512 + at));
                largest = std::array::from_fn(|i| larger(largest[i], &part[i]));
            }
            rest.iter().fold(largest.into_iter().fold(0, i64::max), larger)
        }
        None => values.rows().into_iter().fold(0, |largest, row| row.fold(largest, larger)),
    };
    f64::from_bits(bits as u64)
}
