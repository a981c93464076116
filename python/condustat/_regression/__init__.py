"""The second step: from first-step estimates to a sparse model, with inference.

`placement` chooses the windows, `response` puts their estimates on the link's scale,
`least_squares`, `lasso` and `selection` fit the basis, and `inference` carries the first step's
covariance through. `fitting` runs these in order for the estimator.
"""

from condustat._regression.estimator import UStatRegression

__all__ = ["UStatRegression"]
