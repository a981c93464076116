//! Coordinate descent for the Lasso.

use ndarray::{Array1, ArrayView1, ArrayView2};

use crate::error::{Result, require};

/// Lowers bᵀ·gram·b − 2·b·target + 2·Σ bounds·|b| from `start`, by at most so many sweeps.
pub fn descend(
    gram: ArrayView2<f64>,
    target: ArrayView1<f64>,
    bounds: ArrayView1<f64>,
    start: ArrayView1<f64>,
    sweeps: usize,
) -> Result<Array1<f64>> {
    let r = start.len();
    require(gram.dim() == (r, r) && target.len() == r && bounds.len() == r, "wrong shapes")?;
    let (mut b, mut pull) = (start.to_owned(), &target - &gram.dot(&start));
    for _ in 0..sweeps {
        let mut moved = false;
        for (j, row) in gram.rows().into_iter().enumerate() {
            let free = pull[j] + row[j] * b[j];
            let change = (free - free.clamp(-bounds[j], bounds[j])) / row[j] - b[j];
            if change != 0.0 {
                pull.scaled_add(-change, &row);
                (b[j], moved) = (b[j] + change, true);
            }
        }
        if !moved {
            break;
        }
    }
    Ok(b)
}
