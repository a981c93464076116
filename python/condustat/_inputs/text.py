"""Labels held as text, and signs that a file's reader kept numbers, dates or gaps among them."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from condustat._warnings import warn

_NUMBER = re.compile(
    r"[-+\u2212]?[$\u20ac\xa3]? ?[.,]?\d[\d.,'\s]*(e[-+]?\d+)?[%$\u20ac\xa3]?", re.I
)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    rf"(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{{4}}|\d\d?/\d\d?/\d\d"
    rf"|\d\d?[- ]{_MONTH}[- ]\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})([T ]\d.*)?",
    re.I,
)
_GAP = re.compile(r"[-.?*]*|#?n[/.]?a\.?|<na>|nan|nat|null|#[a-z/0]+[!?]", re.I)
# Among numbers or dates these mark a gap too. Among other labels they are a category.
_GAP_IN_WORDS = ("missing", "unknown")
# Text with so many numbers for each other label is a measurement, and not a set of codes.
_NUMBERS_PER_LABEL = 10
_MOST_DECIMAL_CODES = 20


def all_composed(labels: tuple[Any, ...]) -> tuple[Any, ...]:
    with suppress(TypeError):
        if "".join(labels).isascii():
            return labels
    return tuple(map(composed, labels))


def composed(label: Any) -> Any:
    """One spelling for text that Unicode can write in several ways."""
    is_plain = type(label) is not str or label.isascii()
    return label if is_plain else unicodedata.normalize("NFC", label)


def misread(labels: Sequence[Any]) -> str | None:
    """What these labels are, if they are numbers or dates that weren't parsed."""
    cells = {str(label): str(label).strip() for label in labels}
    for kind, pattern in (("dates", _DATE), ("numbers", _NUMBER)):
        if not (found := [cell for cell, text in cells.items() if pattern.fullmatch(text)]):
            continue
        gaps = [c for c, t in cells.items() if _GAP.fullmatch(t) or t.lower() in _GAP_IN_WORDS]
        odd = sorted(cells.keys() - {*found, *gaps})
        if len(found) < _NUMBERS_PER_LABEL * len(odd):
            continue
        if kind == "dates":
            return f"dates as text, such as {found[0]!r}. Parse the dates first"
        if odd := odd + gaps:
            return (
                f"numbers as text, because of {', '.join(map(repr, odd[:3]))}. Read such cells as "
                "missing values, or correct them"
            )
        # Otherwise they are codes, unless their format is what kept them from being parsed.
        is_long = len(found) > _MOST_DECIMAL_CODES
        for cell in found:
            if cell != cells[cell] or "," in cell or (is_long and not cell.isdigit()):
                return f"numbers as text, such as {cell!r}. Convert them to numbers"
    return None


def gap_among(labels: Sequence[Any]) -> str | None:
    """The first label that usually marks a missing value."""
    texts = (label for label in labels if isinstance(label, str))
    # A minus beside a plus is the result of a test.
    return next((t for t in texts if _GAP.fullmatch(t.strip()) and "+" not in labels), None)


def describe_labels(labels: Sequence[Any]) -> str:
    """For a message that wanted numbers, so it quotes a label that is none."""
    if (gap := gap_among(labels)) is not None:
        return f"labels such as {gap!r}, which may mark a missing value"
    others = (label for label in labels if not _NUMBER.fullmatch(str(label)))
    return f"labels such as {next(others, labels[0])!r}"


def check_labels(labels: Sequence[Any], where: str) -> None:
    """Raise for text that is no set of categories, and warn of categories that look unintended."""
    if content := misread(labels):
        raise ValueError(
            f"{where} holds {content}. To take its values as labels, make the column categorical, "
            "or put it in C() in a formula."
        )
    spellings: dict[str, list[str]] = {}
    for label in labels:
        words = unicodedata.normalize("NFKC", label).casefold().rstrip(". ").split()
        spellings.setdefault(" ".join(words), []).append(label)
    if alike := [each for each in spellings.values() if len(each) > 1]:
        warn(
            f"{where} has labels that differ only in spaces, case or form, and count as separate "
            f"categories: {', '.join(map(str, alike[:5]))}. Give them one spelling, or make the "
            "column categorical to keep them apart."
        )
    if (gap := gap_among(labels)) is not None:
        warn(
            f"{where} has the label {gap!r}, which counts as a category. Read it as a missing "
            "value if it marks one, or make the column categorical to keep it."
        )
