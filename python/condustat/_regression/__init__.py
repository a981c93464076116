"""The regression: a first step gives normal equations and row scores, and a second penalises them.

The first step is on `rows`, on `pairs` or in `windows`. `fitting` picks one, and `second_step`
and `fitted` know nothing of which it was.
"""
