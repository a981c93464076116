"""The detail that a curve is always allowed."""

# With its level and its trend. This is mgcv's default (Wood, 2017).
CURVE_TERMS = 10
