"""Links: the scale on which θ is linear in the basis."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass

import numpy as np

from condustat import _core
from condustat._checks import one_of
from condustat._pickling import HoldsFunctions
from condustat._types import Floats

Transform = Callable[[Floats], Floats]


@dataclass(frozen=True)
class Link(HoldsFunctions):
    """A smooth, strictly monotone function Λ, for the model Λ(θ) = intercept + ψ(z)·β.

    Parameters
    ----------
    function : callable
        Λ, applied to each entry of an array.
    inverse : callable
        Its inverse.
    derivative : callable, optional
        Λ'. By default it is found numerically.
    domain : (float, float), default (-inf, inf)
        The open interval on which Λ is finite. Estimates on its edge are pulled inside.
    name : str, default "custom"
        Shown in summaries.

    Examples
    --------
    >>> import numpy as np
    >>> import condustat as cs
    >>> cloglog = cs.Link(
    ...     lambda p: np.log(-np.log1p(-p)), lambda eta: -np.expm1(-np.exp(eta)), domain=(0, 1)
    ... )
    """

    function: Transform
    inverse: Transform
    derivative: Transform | None = None
    _: KW_ONLY
    domain: tuple[float, float] = (-math.inf, math.inf)
    name: str = "custom"

    def __post_init__(self) -> None:
        for argument in ("function", "inverse", "derivative"):
            value = getattr(self, argument)
            if not callable(value) and (value is not None or argument != "derivative"):
                raise TypeError(f"{argument} must be a function of an array; got {value!r}.")
        if np.shape(self.domain) != (2,) or not self.domain[0] < self.domain[1]:
            raise ValueError(f"domain must be (low, high) with low < high; got {self.domain!r}.")

    def __call__(self, theta: Floats) -> Floats:
        """Return Λ(θ)."""
        return np.asarray(self.function(theta), dtype=np.float64)

    @property
    def is_log(self) -> bool:
        """Whether it is the logarithm, under which noise counts as relative."""
        if self.function is np.log or tuple(self.domain) != (0, math.inf):
            return self.function is np.log
        return bool(np.allclose(self(np.exp([-1.0, 2.0])), [-1, 2]))

    def slope(self, theta: Floats) -> Floats:
        """Return Λ'(θ)."""
        if self.derivative is not None:
            return np.broadcast_to(self.derivative(theta), theta.shape)
        # The step follows the size of θ, and stays well inside the domain.
        size = np.maximum(np.abs(theta), np.abs(theta).mean() or 1.0)
        room = np.minimum(theta - self.domain[0], self.domain[1] - theta)
        step = np.maximum(1e-5 * np.minimum(size, room), np.abs(np.spacing(theta)))
        above, below = theta + step, theta - step
        return (self(above) - self(below)) / (above - below)

    def checked(self, theta: Floats) -> tuple[Floats, Floats]:
        """Return Λ(θ) and Λ'(θ), or raise if a user's link is unfit for these estimates."""
        with np.errstate(all="ignore"):
            index, slope = self(theta), self.slope(theta)
        if index.shape != theta.shape or not np.isfinite(index + slope).all():
            raise ValueError(
                f"link {self.name!r} must give one finite value for each estimate, and these run "
                f"from {theta.min():.4g} to {theta.max():.4g}. Give the Link its domain, or choose "
                "another."
            )
        if not np.allclose(
            self.inverse(index), theta, rtol=1e-6, atol=1e-6 * np.abs(theta).max() + 1e-15
        ):
            raise ValueError(
                f"The inverse of link {self.name!r} must undo its function, and doesn't."
            )
        return index, slope


def _logit(p: Floats) -> Floats:
    return np.log(p / (1 - p))


def _expit(eta: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(np.minimum(-eta, 700))))


def _logit_slope(p: Floats) -> Floats:
    return 1 / (p * (1 - p))


def _probit(p: Floats) -> Floats:
    from scipy.special import ndtri

    return ndtri(p)


def _normal_cdf(eta: Floats) -> Floats:
    from scipy.special import ndtr

    return ndtr(eta)


def _probit_slope(p: Floats) -> Floats:
    return math.sqrt(2 * math.pi) * np.exp(_probit(p) ** 2 / 2)


def _tanh(eta: Floats) -> Floats:
    """`np.tanh` would take most of a prediction's time."""
    return _core.tanh(np.asarray(eta, np.float64))


def _atanh_slope(r: Floats) -> Floats:
    return 1 / ((1 - r) * (1 + r))


LINKS = {
    link.name: link
    for link in (
        Link(np.asarray, np.asarray, np.ones_like, name="identity"),
        Link(np.log, np.exp, np.reciprocal, domain=(0, math.inf), name="log"),
        Link(_logit, _expit, _logit_slope, domain=(0, 1), name="logit"),
        Link(_probit, _normal_cdf, _probit_slope, domain=(0, 1), name="probit"),
        Link(np.arctanh, _tanh, _atanh_slope, domain=(-1, 1), name="atanh"),
    )
}


def resolve_link(link: str | Link, automatic: str = "identity") -> Link:
    """Return the link that an argument stands for; `automatic` names the one for "auto"."""
    if isinstance(link, Link):
        return link
    if not isinstance(link, str):
        raise TypeError(f"link must be a name or a Link(function, inverse); got {link!r}.")
    return LINKS[automatic if one_of("link", link, ("auto", *LINKS)) == "auto" else link]
