"""Dates that are written as numbers: 20240131, or a spreadsheet's count of days."""

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from gatekeeper.core.kinds import Calendar
from gatekeeper.formats.column_names import hints
from gatekeeper.formats.reading.cells import Cells

_DAY = r"((?:19|20|21)\d\d)(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"
DIGITS = _DAY + r"(?:[T ]?([01]\d|2[0-3])([0-5]\d)([0-5]\d)?)?(?:\.0)?"
_NO_DATE = r"0+(\.0)?|9999(9999|1231)(\.0)?"  # what hospital systems write for "none" or "open"
_SERIAL = r"\d{1,5}([.,]\d+)?"
_ORIGIN = pd.Timestamp("1899-12-30")
_1910, _1970, _2100 = 3_654, 25_569, 73_051


def recognise(name: str, cells: Cells, stated: np.ndarray) -> Calendar | None:
    """Few eight-digit numbers are dates, but any count can be a serial: that takes a name too."""
    dated = stated & ~cells.matches(_NO_DATE)
    if dated.sum() > 2 and cells.share(cells.matches(DIGITS), dated) >= 0.98:
        return Calendar(written="digits")
    earliest = _1910 if hints(name, "birth") else _1970
    return Calendar(written="serial") if may_be_serials(name, cells, dated, earliest) else None


def may_be_serials(name: str, cells: Cells, stated: np.ndarray, earliest: int = _1910) -> bool:
    if not (hints(name, "date", "birth") and stated.any() and cells.matches(_SERIAL)[stated].all()):
        return False
    days = _days(cells, stated)
    return bool(days.min() >= earliest and days.max() < _2100)


def no_dates(cells: Cells) -> np.ndarray:
    return cells.matches(_NO_DATE)


def as_dates(cells: Cells, kind: Calendar) -> Cells:
    """Cells that are written as dates already stay as they are."""
    if kind.written == "digits":
        chosen = cells.matches(DIGITS)
        texts = pc.replace_substring_regex(
            cells.texts.filter(chosen), f"^{DIGITS}$", r"\1-\2-\3 \4:\5:\6"
        )
        return cells.respelled(chosen, pc.utf8_rtrim(texts, ": ").to_pylist())
    if kind.written == "serial":
        chosen = cells.matches(_SERIAL)
        moments = _ORIGIN + pd.to_timedelta(np.rint(_days(cells, chosen) * 86_400), "s")
        return cells.respelled(chosen, list(moments.strftime("%Y-%m-%d %H:%M:%S")))
    return cells


def serials(moments: pd.DatetimeIndex) -> np.ndarray:
    return np.round(((moments - _ORIGIN) / pd.Timedelta(days=1)).to_numpy(), 8)


def _days(cells: Cells, chosen: np.ndarray) -> np.ndarray:
    return np.array([float(text.replace(",", ".")) for text in cells.listed(chosen)])
