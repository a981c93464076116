"""What the bounds assume, and the paper's constants that follow from it."""

from dataclasses import dataclass
from math import factorial, inf, log10
from numbers import Real

from condustat._checks import integer, one_of, positive_number
from condustat._sums.kernels import KERNELS

# The constants hold squares of these powers, which must fit in a float.
_LARGEST_EXPONENT = 70


@dataclass(frozen=True, kw_only=True)
class Setting:
    """The estimator's settings and the constants of the distribution.

    Below, h is the bandwidth, k the order of g, α the order of the kernel K, f the density of z,
    and z1, ..., zk any tuple of points to which a bound is applied. Each constant must hold at all
    such tuples. f must be smooth across their windows, which rules out a window that crosses a
    jump at the edge of the data.

    Parameters
    ----------
    bandwidth : float
        h, the same for every covariate.
    order : int
        k.
    kernel : str
        Any kernel of `estimate`. It supplies α, sup K and ∫K².
    f_min : float
        A lower bound on f at the points (Assumption 4).
    f_max : float
        An upper bound on f over the windows (Assumption 3).
    c_k_alpha : float
        The smoothness of f (Assumption 2): the bias of N_k is at most ``c_k_alpha``·h^α/α!.
    n_covariates : int
        p.
    c_g_alpha : float, optional
        The smoothness of θ, needed for the errors of θ̂ and β̂ (Assumption 6). With
        z'_i = z_i + h·u_i, the integral of (θ(z') − θ(z))·∏ K(u_i)·f(z'_i) over u is at most
        ``c_g_alpha``·h^α/α! in size.
    g_range : float, optional
        sup g − inf g for a bounded g (Assumption 7): 1 for the comparisons and 2 for
        `kendall_tau_a`. If only |g| ≤ C_g is known, it is 2·C_g.
    bernstein : float, optional
        In place of `g_range`, a B such that E[|g|^l | z'] ≤ B^l·l! for every l ≥ 1 and every z'
        in the windows (Assumption 8).
    bernstein_at_points : float, optional
        The same constant at the points themselves, if it is smaller there.

    Attributes
    ----------
    c1, c2, c3, c4, c5, c6, c7 : float
        The constants of Lemma 3 and Proposition 5.
    """

    bandwidth: float
    order: int
    kernel: str = "epanechnikov"
    f_min: float
    f_max: float
    c_k_alpha: float
    n_covariates: int = 1
    c_g_alpha: float | None = None
    g_range: float | None = None
    bernstein: float | None = None
    bernstein_at_points: float | None = None

    def __post_init__(self) -> None:
        one_of("kernel", self.kernel, KERNELS)
        checked: dict[str, float] = {}
        for name in ("order", "n_covariates"):
            checked[name] = integer(name, getattr(self, name), 1)
        for name in ("bandwidth", "f_min", "f_max"):
            checked[name] = positive_number(name, getattr(self, name))
        checked["c_k_alpha"] = _non_negative("c_k_alpha", self.c_k_alpha)
        if self.c_g_alpha is not None:
            checked["c_g_alpha"] = _non_negative("c_g_alpha", self.c_g_alpha)
        for name in ("g_range", "bernstein", "bernstein_at_points"):
            if getattr(self, name) is not None:
                checked[name] = positive_number(name, getattr(self, name))
        for name, value in checked.items():
            object.__setattr__(self, name, value)
        self._check_agreement()

    def _check_agreement(self) -> None:
        if self.f_min > self.f_max:
            raise ValueError(f"f_min must be at most f_max = {self.f_max}; got {self.f_min}.")
        if self.g_range is not None and self.bernstein is not None:
            raise ValueError("Give g_range (Assumption 7) or bernstein (Assumption 8), not both.")
        if self.bernstein_at_points is not None and self.bernstein is None:
            raise ValueError("bernstein_at_points needs bernstein, the constant over the windows.")
        powers = {"bandwidth": self.n_covariates, "f_min": 1, "f_max": 1}
        for name, power in powers.items():
            value = getattr(self, name)
            if abs(log10(value)) * power * self.order > _LARGEST_EXPONENT:
                raise ValueError(
                    f"{name} to the power {power * self.order} must lie between "
                    f"1e-{_LARGEST_EXPONENT} and 1e{_LARGEST_EXPONENT}; got {name} = {value}. "
                    "Express z in other units."
                )

    @property
    def alpha(self) -> int:
        """α, the order of the kernel."""
        return KERNELS[self.kernel].order

    @property
    def volume(self) -> float:
        """h^(kp)."""
        return self.bandwidth ** (self.order * self.n_covariates)

    @property
    def density_floor(self) -> float:
        """f_min^k, the least that N_k can be estimating."""
        return self.f_min**self.order

    @property
    def denominator_bias(self) -> float:
        """The bound C_{K,α}·h^α/α! on the bias of N_k."""
        return self.c_k_alpha * self.bandwidth**self.alpha / factorial(self.alpha)

    @property
    def estimate_bias(self) -> float:
        """The bias term C5·h^α of Proposition 5."""
        return self.c5 * self.bandwidth**self.alpha

    @property
    def peak(self) -> float:
        """C_K^k, the largest product of k kernel values."""
        return KERNELS[self.kernel].maximum ** (self.order * self.n_covariates)

    @property
    def c1(self) -> float:
        roughness = KERNELS[self.kernel].roughness ** self.n_covariates
        return 2 * (self.f_max * roughness) ** self.order

    @property
    def c2(self) -> float:
        return 4 * self.peak / 3

    @property
    def c3(self) -> float:
        return self.c4 * self.c_k_alpha / factorial(self.alpha)

    @property
    def c4(self) -> float:
        return 4 * self.f_max**self.order / self.density_floor**2

    @property
    def c5(self) -> float:
        if self.c_g_alpha is None:
            raise ValueError("This bound needs c_g_alpha (Assumption 6) in the setting; got None.")
        return self.c_g_alpha / (self.density_floor * factorial(self.alpha))

    @property
    def c6(self) -> float:
        factor = 1 if self.bernstein is None else 2
        return factor * self._g_scale**2 * self.c1 / self.density_floor**2

    @property
    def c7(self) -> float:
        factor = 4 / 3 if self.bernstein is None else 2
        return factor * self._g_scale * self.peak / self.density_floor

    @property
    def _g_scale(self) -> float:
        """A bound on |g − θ|, or the Bernstein constant of g − θ."""
        if self.bernstein is not None:
            return self.bernstein + min(self.bernstein, self.bernstein_at_points or inf)
        if self.g_range is None:
            raise ValueError(
                "This bound needs g_range (Assumption 7) or bernstein (Assumption 8) in the "
                "setting; got neither."
            )
        return self.g_range


def _non_negative(name: str, value: object) -> float:
    """A smoothness constant is 0 when the density, or θ, is flat."""
    allowed = f"{name} must be a finite number of at least 0; got {value!r}."
    if not isinstance(value, Real) or isinstance(value, bool):
        raise TypeError(allowed)
    if not 0 <= float(value) < inf:
        raise ValueError(allowed)
    return float(value)
