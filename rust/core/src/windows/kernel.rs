//! The smoothing kernels, scaled to 1 at their centre.

use std::str::FromStr;

use multiversion::multiversion;

use crate::data::{Chunk, nearest_image};
use crate::error::Error;
use crate::lanes::Lanes;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kernel {
    Epanechnikov,
    Uniform,
    Triangular,
    Biweight,
    Gaussian,
    Epanechnikov4,
    Gaussian4,
    /// For rows in the order of two covariates, a position and a clock: uniform in the first, and
    /// halving with each bandwidth that the second lies behind the centre.
    Decay,
}

impl FromStr for Kernel {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Ok(match name {
            "epanechnikov" => Self::Epanechnikov,
            "uniform" => Self::Uniform,
            "triangular" => Self::Triangular,
            "biweight" => Self::Biweight,
            "gaussian" => Self::Gaussian,
            "epanechnikov4" => Self::Epanechnikov4,
            "gaussian4" => Self::Gaussian4,
            "decay" => Self::Decay,
            _ => return Err(Error::Invalid(format!("unknown kernel {name:?}"))),
        })
    }
}

/// Eight windows along one covariate. A bandwidth of 0 matches the covariate exactly.
pub struct Axis<'a> {
    pub z: &'a [f64],
    pub centre: Lanes,
    pub bandwidth: Lanes,
    pub inverse: Lanes,
    /// 0 unless the covariate wraps round.
    pub period: f64,
}

impl Axis<'_> {
    fn is_exact(&self) -> bool {
        self.bandwidth[0] == 0.0
    }

    /// Where each window sees a row: on a circle, the shorter way round.
    #[inline(always)]
    pub fn image(&self, z: f64) -> Lanes {
        if self.period == 0.0 {
            return Lanes::splat(z);
        }
        self.centre.zip(Lanes::splat(z), |centre, z| nearest_image(z, centre, self.period))
    }

    /// 1 − |u|, cut off at 0. Subtracting before scaling makes it exactly 0 on the edge.
    #[inline(always)]
    fn depth(&self, z: Lanes) -> Lanes {
        (self.bandwidth - (self.centre - z).abs()).max(Lanes::ZERO) * self.inverse
    }

    /// 1 − u², cut off at 0. The 1 is rounded as u² is on the edge, where the weight is exactly 0.
    #[inline(always)]
    fn parabola(&self, z: Lanes) -> Lanes {
        let (u, edge) = ((self.centre - z) * self.inverse, self.bandwidth * self.inverse);
        (edge * edge - u * u).max(Lanes::ZERO)
    }

    #[inline(always)]
    fn inside(&self, z: Lanes) -> Lanes {
        (self.centre - z).abs().zip(self.bandwidth, |gap, most| if gap <= most { 1.0 } else { 0.0 })
    }

    /// Rows past the centre are outside the window, and must only stay finite.
    #[inline(always)]
    fn decay(&self, z: Lanes) -> Lanes {
        ((z - self.centre).min(Lanes::ZERO) * self.inverse * std::f64::consts::LN_2).exp()
    }

    /// u², capped so that a remote row gives a zero weight and not 0·∞.
    #[inline(always)]
    fn square(&self, z: Lanes) -> Lanes {
        let u = (self.centre - z) * self.inverse;
        (u * u).min(Lanes::splat(1e300))
    }
}

impl Kernel {
    pub fn is_gaussian(self) -> bool {
        matches!(self, Self::Gaussian | Self::Gaussian4)
    }
}

/// Writes the product kernel of `rows`. `lift` and `lowest` are those of a Gaussian window's place.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
pub fn evaluate(
    kernel: Kernel,
    axes: &[Axis],
    [lift, lowest]: &[Lanes; 2],
    rows: Chunk,
    out: &mut [Lanes],
) {
    let mut gathered = None;
    macro_rules! for_rows {
        ($axis:ident, |$out:ident, $z:ident| $body:expr) => {{
            let $axis = Axis { ..*$axis };
            let pairs = out.iter_mut().zip(rows.of($axis.z, &mut gathered));
            // A loop for each case keeps the test out of the common one.
            if $axis.period == 0.0 {
                for ($out, &z) in pairs {
                    let $z = Lanes::splat(z);
                    $body;
                }
            } else {
                for ($out, &z) in pairs {
                    let $z = $axis.image(z);
                    $body;
                }
            }
        }};
    }
    macro_rules! apply {
        ($axis:ident, $first:expr, |$z:ident| $factor:expr) => {
            if $first {
                for_rows!($axis, |out, $z| *out = $factor)
            } else {
                for_rows!($axis, |out, $z| *out *= $factor)
            }
        };
    }
    if kernel.is_gaussian() {
        out.fill(*lift);
        for axis in axes.iter().filter(|axis| !axis.is_exact()) {
            for_rows!(axis, |out, z| *out -= axis.square(z) * 0.5);
        }
        for out in out.iter_mut() {
            // Rows of another category can lie nearer than those that set the lift.
            let weight = out.min(Lanes::splat(400.0)).exp();
            *out =
                weight * out.zip(*lowest, |power, lowest| if power < lowest { 0.0 } else { 1.0 });
        }
    }
    for (index, axis) in axes.iter().enumerate() {
        let first = index == 0 && !kernel.is_gaussian();
        match if axis.is_exact() { Kernel::Uniform } else { kernel } {
            Kernel::Uniform => apply!(axis, first, |z| axis.inside(z)),
            Kernel::Triangular => apply!(axis, first, |z| axis.depth(z)),
            Kernel::Epanechnikov => apply!(axis, first, |z| axis.parabola(z)),
            Kernel::Biweight => apply!(axis, first, |z| axis.parabola(z) * axis.parabola(z)),
            Kernel::Epanechnikov4 => {
                apply!(axis, first, |z| axis.parabola(z)
                    * (axis.parabola(z) * 7.0 - 4.0)
                    * (1.0 / 3.0))
            }
            Kernel::Gaussian4 => apply!(axis, first, |z| (axis.square(z) - 3.0) * (-1.0 / 3.0)),
            Kernel::Decay if first => apply!(axis, true, |z| axis.inside(z)),
            Kernel::Decay => apply!(axis, false, |z| axis.decay(z)),
            Kernel::Gaussian => {}
        }
    }
}
