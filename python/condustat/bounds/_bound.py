"""The statement that every bound returns."""

from dataclasses import dataclass
from math import inf, isnan


@dataclass(frozen=True, repr=False)
class Bound:
    """A guarantee: the claim holds with at least this probability.

    Attributes
    ----------
    source : str
        The paper's name for the result.
    quantity : str
        What `error` bounds. For `existence`, the claim itself.
    error : float
        The most that the quantity can be. NaN for `existence`.
    failure_probability : float
        An upper bound, at most 1, on the chance that the claim fails.
    trivial_error : float
        An error that would hold for any sample.
    """

    source: str
    quantity: str
    error: float
    failure_probability: float
    trivial_error: float = inf

    @property
    def probability(self) -> float:
        """A lower bound on the chance that the claim holds."""
        return 1 - self.failure_probability

    @property
    def vacuous(self) -> bool:
        """Whether it says nothing: its probability is 0, or its error is no limit."""
        return self.probability <= 0 or self.error >= self.trivial_error

    def __repr__(self) -> str:
        claim = self.quantity if isnan(self.error) else f"{self.quantity} <= {self.error:.4g}"
        # A near certainty must not print as 1.
        statement = f"{claim} with probability >= {min(self.probability, 0.999999):.6g}"
        if not self.vacuous:
            return f"{self.source}: {statement}"
        if self.probability > 0:
            statement += f", but no error exceeds {self.trivial_error:.4g}"
        return f"{self.source} is vacuous here: {statement}"
