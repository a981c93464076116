"""`estimate` and `pairwise`, with their automatic bandwidth and their intervals."""
