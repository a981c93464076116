"""The automatic bandwidth of `estimate`."""

from condustat._bandwidth.choice import choose_bandwidth

__all__ = ["choose_bandwidth"]
