//! Running sums of the powers of influence values.

use multiversion::multiversion;

use crate::lanes::{Fused, Lanes, fused};

/// Σφ², Σφ³ and Σφ⁴.
pub type Powers = [Lanes; 3];

#[inline(always)]
pub fn add_powers<const HIGHER: bool>(
    value: Lanes,
    [squares, cubes, fourths]: &mut Powers,
    fused: Fused,
) {
    let square = value * value;
    *squares += square;
    if HIGHER {
        *cubes = fused.mul_add(square, value, *cubes);
        *fourths = fused.mul_add(square, square, *fourths);
    }
}

#[multiversion(targets("x86_64+avx512f+fma", "x86_64+avx2+fma"))]
pub fn add_all_powers(values: &[Lanes], sums: &mut Powers) {
    let mut powers = *sums;
    for &value in values {
        add_powers::<true>(value, &mut powers, fused!());
    }
    *sums = powers;
}
