"""The automatic bandwidth of `estimate`."""

from condustat._curve.bandwidth.choice import choose_bandwidth

__all__ = ["choose_bandwidth"]
