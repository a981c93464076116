//! A private copy of a caller's matrix, checked on the way.

use multiversion::multiversion;
use ndarray::{Array2, ArrayView1, ArrayView2, Axis, Zip};

use crate::parallel;

/// The matrix as (columns, rows), or `None` if any value is not finite.
pub fn finite_columns(matrix: ArrayView2<f64>) -> Option<Array2<f64>> {
    // Few enough rows that those fetched for one column are still in the cache for the next.
    const PART: usize = 1 << 13;
    let mut out = Array2::uninit((matrix.ncols(), matrix.nrows()));
    let parts = out.axis_chunks_iter_mut(Axis(1), PART).zip(matrix.axis_chunks_iter(Axis(0), PART));
    let finite = parallel::map(parts, |(mut out, part)| {
        let mut finite = true;
        for (out, column) in out.rows_mut().into_iter().zip(part.columns()) {
            finite &= all_finite(column);
            column.assign_to(out);
        }
        finite
    });
    // SAFETY: the parts cover every row, and each was written in every column.
    finite.into_iter().all(|finite| finite).then(|| unsafe { out.assume_init() })
}

#[multiversion(targets("x86_64+avx2"))]
fn all_finite(column: ArrayView1<f64>) -> bool {
    match column.as_slice() {
        Some(values) => values.iter().fold(true, |all, value| all & value.is_finite()),
        None => Zip::from(column).fold(true, |all, value| all & value.is_finite()),
    }
}
