"""Imports of optional dependencies."""

import importlib
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or say how to install the extra that brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise ImportError(
            f"This needs {package}, which comes with condustat[{extra}]. Install it from "
            f'condustat\'s source folder with: pip install ".[{extra}]"',
            name=package,
        ) from error
