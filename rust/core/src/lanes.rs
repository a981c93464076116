//! Eight numbers, one for each of eight neighbouring points, that move through every sum together.
//!
//! The operations are plain loops that the compiler turns into vector instructions inside
//! functions marked `#[multiversion]`, which picks the instruction set at run time.

use std::hint::select_unpredictable;
use std::ops::{Add, AddAssign, Div, Index, IndexMut, Mul, MulAssign, Sub, SubAssign};

use multiversion::multiversion;

pub const LANES: usize = 8;

/// Rows handled at a time, so that a few buffers of lanes stay in the first-level cache.
pub const CHUNK: usize = 128;

/// Visits at random to a longer array go to memory, and what they fetch is not worth keeping.
const DISTANT_BYTES: usize = 4 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C, align(64))]
pub struct Lanes(pub [f64; LANES]);

/// Stops the compiler from vectorising the loop around it across rows instead of across lanes,
/// which takes a transposition for each row.
#[inline(always)]
fn keep_lanes_together() {
    // SAFETY: this is no instruction at all.
    unsafe { std::arch::asm!("", options(nomem, nostack, preserves_flags)) };
}

impl Lanes {
    pub const ZERO: Self = Self::splat(0.0);
    pub const ONE: Self = Self::splat(1.0);

    #[inline(always)]
    pub const fn splat(value: f64) -> Self {
        Self([value; LANES])
    }

    #[inline(always)]
    pub fn from_fn(mut value: impl FnMut(usize) -> f64) -> Self {
        let mut out = Self::ZERO;
        for lane in 0..LANES {
            out.0[lane] = value(lane);
        }
        out
    }

    #[inline(always)]
    pub fn map(self, f: impl Fn(f64) -> f64) -> Self {
        Self::from_fn(|lane| f(self.0[lane]))
    }

    #[inline(always)]
    pub fn zip(self, other: Self, f: impl Fn(f64, f64) -> f64) -> Self {
        keep_lanes_together();
        Self::from_fn(|lane| f(self.0[lane], other.0[lane]))
    }

    #[inline(always)]
    pub fn abs(self) -> Self {
        self.map(f64::abs)
    }

    pub fn sum(self) -> f64 {
        self.0.iter().sum()
    }

    /// Unlike `f64::max` this ignores the rules for NaN, and so is a single instruction.
    #[inline(always)]
    pub fn max(self, other: Self) -> Self {
        self.zip(other, |a, b| if a > b { a } else { b })
    }

    #[inline(always)]
    pub fn min(self, other: Self) -> Self {
        self.zip(other, |a, b| if a < b { a } else { b })
    }

    /// e^x to about one unit in the last place for x below 700, and 0 for x below −700.
    #[inline(always)]
    pub fn exp(self) -> Self {
        // Adding this rounds to an integer and leaves it, plus the exponent bias, in the low bits.
        const ROUNDER: f64 = (3u64 << 51) as f64 + 1023.0;
        // ln 2 in two parts, the first short enough that its multiples are exact.
        const LN_2_HEAD: f64 = 0.693_359_375;
        const LN_2_TAIL: f64 = -2.121_944_400_546_905_8e-4;
        let x = self.max(Self::splat(-701.0));
        let shifted = x * std::f64::consts::LOG2_E + ROUNDER;
        let power = shifted - ROUNDER;
        let r = x - power * LN_2_HEAD - power * LN_2_TAIL;
        // The Padé approximant of degree 6 is (even + odd) / (even − odd).
        let r2 = r * r;
        let even = ((r2 + 840.0) * r2 + 75_600.0) * r2 + 665_280.0;
        let odd = ((r2 * 42.0 + 10_080.0) * r2 + 332_640.0) * r;
        let scale = shifted.map(|value| f64::from_bits(value.to_bits() << 52));
        ((even + odd) / (even - odd) * scale).zip(x, |y, x| if x < -700.0 { 0.0 } else { y })
    }
}

/// Whether the instruction set has a fused multiply-add, which is otherwise a slow library call.
#[derive(Clone, Copy)]
pub struct Fused(pub bool);

/// That of the enclosing `#[multiversion]` function.
macro_rules! fused {
    () => {
        $crate::lanes::Fused(multiversion::target::target_cfg_f!(any(
            target_feature = "fma",
            target_arch = "aarch64"
        )))
    };
}
pub(crate) use fused;

impl Fused {
    /// a·b + c.
    #[inline(always)]
    pub fn mul_add(self, a: Lanes, b: impl Into<Lanes>, c: Lanes) -> Lanes {
        let b = b.into();
        keep_lanes_together();
        if self.0 { Lanes::from_fn(|lane| a[lane].mul_add(b[lane], c[lane])) } else { a * b + c }
    }
}

impl From<f64> for Lanes {
    #[inline(always)]
    fn from(value: f64) -> Self {
        Self::splat(value)
    }
}

macro_rules! operator {
    ($trait:ident, $method:ident $(, $assign_trait:ident, $assign:ident)?) => {
        impl $trait for Lanes {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                self.zip(other, $trait::$method)
            }
        }
        impl $trait<f64> for Lanes {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: f64) -> Self {
                self.$method(Self::splat(other))
            }
        }
        $(impl $assign_trait for Lanes {
            #[inline(always)]
            fn $assign(&mut self, other: Self) {
                *self = (*self).$method(other);
            }
        })?
    };
}
operator!(Add, add, AddAssign, add_assign);
operator!(Sub, sub, SubAssign, sub_assign);
operator!(Mul, mul, MulAssign, mul_assign);
operator!(Div, div);

impl Index<usize> for Lanes {
    type Output = f64;
    #[inline(always)]
    fn index(&self, lane: usize) -> &f64 {
        &self.0[lane]
    }
}

impl IndexMut<usize> for Lanes {
    #[inline(always)]
    fn index_mut(&mut self, lane: usize) -> &mut f64 {
        &mut self.0[lane]
    }
}

/// Replaces each value by its hyperbolic tangent, to an absolute error of a few 10⁻¹⁶.
#[multiversion(targets("x86_64+avx512f+fma", "x86_64+avx2+fma"))]
pub fn tanh(values: &mut [f64]) {
    let (whole, rest) = values.as_chunks_mut();
    let mut padded = [0.0; LANES];
    padded[..rest.len()].copy_from_slice(rest);
    for part in whole.chunks_mut(CHUNK).chain([std::slice::from_mut(&mut padded)]) {
        // Two short loops keep more rows in flight than one long one.
        let mut powers = [Lanes::ZERO; CHUNK];
        for (power, &x) in powers.iter_mut().zip(&*part) {
            *power = (Lanes(x).abs() * -2.0).exp();
        }
        for (&power, x) in powers.iter().zip(part) {
            let size = (Lanes::ONE - power) / (Lanes::ONE + power);
            *x = size.zip(Lanes(*x), |size, x| if x.is_nan() { x } else { size.copysign(x) }).0;
        }
    }
    rest.copy_from_slice(&padded[..rest.len()]);
}

/// Σ a·b, lane by lane.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
pub fn dot(a: &[Lanes], b: &[Lanes]) -> Lanes {
    let mut total = Lanes::ZERO;
    for (&a, &b) in a.iter().zip(b) {
        total += a * b;
    }
    total
}

/// The largest size, the sum, and the sum of squares.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
pub fn summarise(chunk: &[Lanes]) -> (Lanes, Lanes, Lanes) {
    let (mut largest, mut sum, mut squares) = (Lanes::ZERO, Lanes::ZERO, Lanes::ZERO);
    for &weight in chunk {
        largest = weight.abs().max(largest);
        sum += weight;
        squares += weight * weight;
    }
    (largest, sum, squares)
}

/// The nearest integer in `0..=most`, by arithmetic that vectorises where a cast would not.
#[inline(always)]
pub fn nearest_whole(x: f64, most: usize) -> u32 {
    let x = if x > 0.0 { x } else { 0.0 };
    let x = if x < most as f64 { x } else { most as f64 };
    (x + (1u64 << 52) as f64).to_bits() as u32
}

/// The least and the largest value.
#[inline(always)]
pub fn extremes<'a>(parts: impl IntoIterator<Item = &'a [f64]>) -> (f64, f64) {
    let (mut low, mut high) = (Lanes::splat(f64::INFINITY), Lanes::splat(f64::NEG_INFINITY));
    for (eights, rest) in parts.into_iter().map(<[f64]>::as_chunks::<LANES>) {
        for &eight in eights {
            (low, high) = (low.min(Lanes(eight)), high.max(Lanes(eight)));
        }
        for &value in rest {
            (low, high) = (low.min(Lanes::splat(value)), high.max(Lanes::splat(value)));
        }
    }
    let (low, high) = std::hint::black_box((low.0, high.0));
    (low.into_iter().fold(low[0], f64::min), high.into_iter().fold(high[0], f64::max))
}

/// Adds Σ a[i]·b[j] to `table[i][j]`, for every lane i of `a` and lane j of `b`.
pub fn add_outer<'a>(a: &[Lanes], b: impl Iterator<Item = &'a Lanes> + Clone, table: &mut [Lanes]) {
    (0..2).for_each(|half| add_half_outer(half, a, b.clone(), table));
}

/// The same for the first or the second four lanes of `a`, whose sums fit in the registers.
#[multiversion(targets("x86_64+avx512f+fma", "x86_64+avx2+fma"))]
pub fn add_half_outer<'a, B: Iterator<Item = &'a Lanes>>(
    half: usize,
    a: &[Lanes],
    b: B,
    table: &mut [Lanes],
) {
    let (first, mut totals) = (4 * (half % 2), [Lanes::ZERO; 4]);
    for (a, &b) in a.iter().zip(b) {
        for (lane, total) in totals.iter_mut().enumerate() {
            *total = fused!().mul_add(b, a[first + lane], *total);
        }
    }
    for (cell, total) in table[first..].iter_mut().zip(totals) {
        *cell += total;
    }
}

/// Adds `scale·values[i]` to `out[rows[i] − first]`, for the rows that `out` reaches.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
pub fn add_at(out: &mut [Lanes], first: usize, rows: &[u32], values: &[Lanes], scale: Lanes) {
    let mut nowhere = Lanes::ZERO;
    let Some(last) = out.len().checked_sub(1) else { return };
    // A bare loop of prefetches keeps more cache misses in flight than the sums would.
    for &row in rows {
        prefetch(&out[(row as usize).wrapping_sub(first).min(last)]);
    }
    for (&row, &value) in rows.iter().zip(values) {
        let index = (row as usize).wrapping_sub(first);
        // A branch would be taken at random, and each wrong guess discards loads in flight.
        *select_unpredictable(index <= last, &mut out[index.min(last)], &mut nowhere) +=
            value * scale;
    }
}

/// Asks the processor to start loading a value that will soon be needed.
#[inline(always)]
pub fn prefetch<T: ?Sized>(value: &T) {
    for offset in (0..size_of_val(value)).step_by(size_of::<Lanes>()) {
        prefetch_line(std::ptr::from_ref(value).cast::<i8>().wrapping_add(offset), false);
    }
}

/// The same for one of many items that are visited at random. Its index need not be in range.
#[inline(always)]
pub fn prefetch_at<T>(items: &[T], index: usize) {
    prefetch_line(items.as_ptr().wrapping_add(index).cast(), size_of_val(items) > DISTANT_BYTES);
}

#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
fn prefetch_line(address: *const i8, used_once: bool) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch reads and writes nothing, and every x86-64 processor has it.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_NTA, _MM_HINT_T0, _mm_prefetch};
        if used_once {
            _mm_prefetch(address, _MM_HINT_NTA)
        } else {
            _mm_prefetch(address, _MM_HINT_T0)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exp_matches_the_standard_library() {
        for step in 0..5000 {
            let x = Lanes::from_fn(|lane| 300.0 - 0.0249 * (step * LANES + lane) as f64);
            let error = x.exp() / x.map(f64::exp) - 1.0;
            assert!(error.0.iter().all(|e| e.abs() < 1e-15), "{x:?}: {error:?}");
        }
        assert_eq!(Lanes::splat(f64::NEG_INFINITY).exp(), Lanes::ZERO);
    }
}
