"""`Trend`: what was taken out of y for a statistic that moves with it, to be added back."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from condustat._functionals.built_ins import BUILT_INS
from condustat._lazy import lazy
from condustat._sums.request import Request
from condustat._sums.sample import Sample
from condustat._sums.step import FirstStep
from condustat._types import Floats


@dataclass(frozen=True)
class Trend:
    """A spline of θ, in the windows of a request on the residuals from it.

    Heaped y stays as it is, since its quantiles lie on the `heaps`. The trend then serves only to
    widen the limits.
    """

    request: Request
    spline: Sample
    heaps: Floats | None

    def in_windows(self, bandwidth: Floats) -> "Trend":
        return replace(self, request=self.request._replace(bandwidth=bandwidth))

    @property
    def added(self) -> Floats | float:
        """The trend to add back to the estimates."""
        return self._line.value if self.heaps is None else 0.0

    def restored(self, limits: Floats, centre: Floats | None = None) -> Floats:
        """Limits for θ, from those about the residuals' statistic or another `centre`.

        The spline's slope has noise of its own, which matters at an edge. It is taken to be that
        of a line fitted in the window.
        """
        height, own, stretch = self._figures
        reach = limits.T - (own if centre is None else centre)
        return np.transpose(height + own + stretch * reach)

    def on_heaps(self, limits: Floats) -> Floats:
        """The nearest value of y to each finite limit."""
        assert self.heaps is not None
        nearest = self.heaps[np.searchsorted((self.heaps[1:] + self.heaps[:-1]) / 2, limits)]
        return np.asarray(np.where(np.isfinite(limits), nearest, limits))

    @lazy
    def _line(self) -> FirstStep:
        """A local line through the spline. The window's variance wouldn't cover finer detail."""
        options = replace(self.request.options, degree=1)
        mean = BUILT_INS["mean"]
        return self.request._replace(statistic=mean, sample=self.spline, options=options).run()

    @lazy
    def _figures(self) -> Floats:
        plain = self.request.run()
        with np.errstate(all="ignore"):
            stretch = np.sqrt(np.fmax(plain.n_effective / self._line.n_effective, 1))
        return np.array([self._line.value, plain.value, stretch])

    def __getstate__(self) -> dict[str, Any]:
        # The sums are recomputed if needed, and locally: an executor can't travel.
        options = replace(self.request.options, executor=None)
        return vars(replace(self, request=self.request._replace(options=options)))
