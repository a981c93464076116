"""Algorithm 1 on the example of arXiv:1903.10914, at a million rows.

y given z is normal with mean z, so P(y1 ≤ y2 | z1, z2) = Φ((z2 − z1)/√2). From a cubic basis,
the Lasso should keep the two linear terms alone.
"""

from math import sqrt
from time import perf_counter

import condustat as cs

data = cs.datasets.paper_example(1_000_000, rng=0)
model = cs.UStatRegression("rank_probability", basis=cs.basis.Polynomial(3), link="probit")

start = perf_counter()
model.fit(data.z, data.y)
seconds = perf_counter() - start

truth = {"z1": -1 / sqrt(2), "z2": 1 / sqrt(2)}
print(f"{'term':<12}{'fitted':>9}{'true':>9}")
print(f"{'intercept':<12}{model.intercept_:9.4f}{0:9.4f}")
for term, fitted in zip(model.terms_, model.coef_, strict=True):
    print(f"{term:<12}{fitted:9.4f}{truth.get(term, 0):9.4f}")
print(f"\nFitted {len(data.z):,} rows in {seconds:.2f} s, standard errors included.")
