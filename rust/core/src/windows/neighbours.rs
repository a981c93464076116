//! An order of the points in which each run of eight has windows that overlap the most.

use ndarray::ArrayView2;

use crate::lanes::LANES;

pub fn order(points: ArrayView2<f64>, bandwidths: ArrayView2<f64>) -> Vec<u32> {
    let mut order: Vec<u32> = (0..points.nrows() as u32).collect();
    split(points, bandwidths, &mut order);
    order
}

/// Halves the points along the direction in which their windows differ most, like a k-d tree.
/// The directions are each covariate's centre and its bandwidth.
fn split(points: ArrayView2<f64>, bandwidths: ArrayView2<f64>, order: &mut [u32]) {
    if order.len() <= 1 {
        return;
    }
    let mut widest = (points.column(0), -1.0);
    let mut n_varying = 0;
    for (centres, widths) in points.columns().into_iter().zip(bandwidths.columns()) {
        let typical = order.iter().map(|&i| widths[i as usize]).sum::<f64>() / order.len() as f64;
        // A narrow window beside a wide one wastes its lane on all the wide one's rows.
        for (values, importance) in [(centres, 1.0), (widths, 4.0)] {
            let of_points = || order.iter().map(|&i| values[i as usize]);
            let extent =
                of_points().fold(f64::MIN, f64::max) - of_points().fold(f64::MAX, f64::min);
            n_varying += usize::from(extent > 0.0);
            if importance * extent / typical > widest.1 {
                widest = (values, importance * extent / typical);
            }
        }
    }
    order.sort_by(|&a, &b| widest.0[a as usize].total_cmp(&widest.0[b as usize]));
    if n_varying > 1 && order.len() > LANES {
        let (low, high) = order.split_at_mut(order.len().div_ceil(2 * LANES) * LANES);
        split(points, bandwidths, low);
        split(points, bandwidths, high);
    }
}
