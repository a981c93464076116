"""Pickles of objects that hold a user's functions."""

import pickle
from dataclasses import fields
from typing import Any


class HoldsFunctions:
    """A dataclass whose fields may be lambdas or local functions, which `pickle` alone refuses."""

    def __getstate__(self: Any) -> bytes:
        import cloudpickle

        state: bytes = cloudpickle.dumps({f.name: getattr(self, f.name) for f in fields(self)})
        return state

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(pickle.loads(state))
