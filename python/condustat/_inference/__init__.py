"""From row scores and leverages to covariances, degrees of freedom, limits and tests."""
