"""Results as data frames, in the library that the user's data came in."""

from __future__ import annotations

from typing import Any

import numpy as np

from condustat._extras import require

_LIBRARIES = ("pandas", "polars", "pyarrow")


def frame_library(*inputs: Any) -> str:
    """Return the library of the first input that has one, or pandas for plain arrays."""
    for given in inputs:
        library = type(given).__module__.partition(".")[0]
        if library in _LIBRARIES:
            return library
    return "pandas"


def beside(points: dict[str, Any], results: dict[str, Any]) -> dict[str, Any]:
    """Return the columns of both. A covariate that has the name of a result gains "_at"."""
    return {f"{name}_at" if name in results else name: c for name, c in points.items()} | results


def build_frame(columns: dict[str, Any], library: str) -> Any:
    """Return the columns as a frame of that library."""
    import narwhals

    # From a list the library infers dates in a time zone; from an array they would stay objects.
    columns = {n: c.tolist() if np.asarray(c).dtype == object else c for n, c in columns.items()}
    return narwhals.from_dict(columns, backend=require(library, "examples")).to_native()
