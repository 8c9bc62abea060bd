"""Whether a row holds column names. One that does not is a patient, and must never be quoted."""

import re
from collections import Counter
from collections.abc import Collection

from gatekeeper.core.errors import InputError

Row = list[str]

FIGURE = re.compile(r"[-+]?\d[\d.,:/ T-]*")
_NAMES_SHOWN = 5


def values_in(row: Row, below: list[Row]) -> int:
    """How many cells are figures, or come again in their column as no name would."""
    return sum(
        bool(FIGURE.fullmatch(cell)) or cell in cells for cell, cells in _columns(row, below)
    )


def holds_values(row: Row, below: list[Row]) -> bool:
    """Most of its cells are values, or more of them look like their column than stand out."""
    if 2 * values_in(row, below) > sum(map(bool, row)):
        return True
    alike = repeated = unlike = 0
    for cell, cells in _columns(row, below):
        shapes = Counter(map(_shape, cells))
        marked = sum(count for shape, count in shapes.items() if _is_marked(shape))
        if 2 * marked > len(cells):
            if not _is_marked(_shape(cell)) or _shape(cell) not in shapes:
                unlike += 1
            else:  # a name like Q1 may stand over codes like A2
                alike += _shape(cell) != "a9"
        else:
            repeated += cell in cells
    # One word may well be both a column's name and one of its labels.
    return alike + max(repeated - 1, 0) > unlike


def has_names(row: Row, declared: Collection[str]) -> bool:
    """Whether at least half of the declared names are in the row, however they are spaced."""
    found = set(map(_bare, row)) & set(map(_bare, declared))
    return bool(found) and 2 * len(found) >= min(len(declared), sum(map(bool, row)))


def require_names(row: Row, declared: Collection[str]) -> None:
    if not declared or has_names(row, declared):
        return
    present = set(map(_bare, row))
    absent = [f"`{name}`" for name in declared if _bare(name) not in present]
    raise InputError(
        f"The first row of the table lacks {len(absent)} of the request's {len(declared)} column "
        f"names, such as {', '.join(absent[:_NAMES_SHOWN])}. It may be a patient's row, so its "
        "cells are not shown.",
        "Export the table with its row of names, or check that this is the right file.",
    )


def _columns(row: Row, below: list[Row]) -> list[tuple[str, list[str]]]:
    """Each filled cell, with the filled ones under it."""
    others = [other for other in below if other != row]
    return [
        (cell, [text for other in others for text in other[place : place + 1] if text])
        for place, cell in enumerate(row)
        if cell
    ]


def _shape(cell: str) -> str:
    if re.fullmatch(r"\S+@\S+\.\S+", cell):
        return "@"
    if FIGURE.fullmatch(cell):
        return "9"
    return re.sub(r"\d", "9", re.sub(r"[^\W\d]+", "a", cell))


def _is_marked(shape: str) -> bool:
    """A figure, a code or an e-mail address, as against plain words."""
    return "9" in shape or "@" in shape


def _bare(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold()) or name
