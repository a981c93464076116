"""A functional as a smooth function of the weighted means of some terms."""
