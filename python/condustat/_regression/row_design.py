"""The design matrix of a fit on rows, and the category that it eliminates."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from condustat._additive.axes import Axis
from condustat._additive.frame import ModelFrame
from condustat._additive.plan import Plan
from condustat._inference.dependence import Dependence
from condustat._inputs.data import Data
from condustat._regression.elimination import eliminate
from condustat._regression.levels import Eliminated
from condustat._regression.linear import Linear, orthonormalise
from condustat._regression.settings import Settings
from condustat._regression.terms import expand_basis, variables_of
from condustat._sums.within import Levels
from condustat._windows.categories import level_counts, widest_category
from condustat.basis._base import MAX_TERMS


class RowDesign(NamedTuple):
    linear: Linear
    frame: ModelFrame
    plan: Plan
    category: Eliminated | None

    @classmethod
    def of(
        cls, settings: Settings, data: Data, axes: Mapping[int, Axis], flat: bool
    ) -> "RowDesign":
        """`flat` says that z came as one plain column."""
        n, intercept = len(data.z), settings.fit_intercept
        columns, variables = list(data.z.T), variables_of(data.covariates, [data.z])
        widest = widest_category(data.covariates)  # It has too many levels for a product.
        axes = {j: axis for j, axis in axes.items() if j != widest}
        terms, plan = expand_basis(settings.basis, variables, axes, n, flat)
        terms, category = eliminate(settings, data, terms)
        check_categories(data, category and category.position)
        levels = category and Levels.of(columns[category.position])
        weights = np.ones(n) if data.sample_weight is None else data.sample_weight
        codes = None if levels is None else levels.labels
        linear, fixed = orthonormalise(terms, columns, weights, intercept, settings.n_jobs, codes)
        frame = ModelFrame(
            columns, fixed, Dependence.of(data), data.sample_weight, intercept, levels
        )
        return cls(linear, frame, plan, category)


def check_categories(data: Data, eliminated: int | None) -> None:
    counts = level_counts(data.covariates)
    counts[[] if eliminated is None else eliminated] = 0
    if (counts - 1).clip(min=0).sum() > MAX_TERMS:
        widest = int(counts.argmax())
        raise ValueError(
            f"A model has at most {MAX_TERMS:,} terms, counting one for each category. Column "
            f"{data.covariates.names[widest]!r} has {counts[widest]:,} labels; if they are numbers "
            "or dates held as text, parse them. A column after | in a formula has no such limit."
        )
