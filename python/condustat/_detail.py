"""The default size of a spline's basis."""

# It counts the constant and the linear term. This is mgcv's default (Wood, 2017).
CURVE_TERMS = 10
