"""The package's warning category."""

import os
import sys
import warnings

_PACKAGE = os.path.dirname(__file__) + os.sep


class CondustatWarning(UserWarning):
    """A result needs attention: the message gives the cause and the remedy."""


def warn(message: str) -> None:
    """Warn from the user's calling line, however deep in the package the cause lies."""
    # `skip_file_prefixes` does this from Python 3.12.
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, CondustatWarning, stacklevel=level)
