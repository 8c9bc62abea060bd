"""Dates and times as people write them. A time is kept as the clock showed it, without its zone."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gatekeeper.formats.reading.cells import Cells, flags, matches, narrow

_MONTHS = (
    "jan january januar jän jänner",
    "feb february februar",
    "mar march mär märz mrz",
    "apr april",
    "may mai",
    "jun june juni",
    "jul july juli",
    "aug august",
    "sep sept september",
    "oct october okt oktober",
    "nov november",
    "dec december dez dezember",
)
_MONTH = {name: number for number, names in enumerate(_MONTHS, 1) for name in names.split()}
_NAME = "|".join(_MONTH)
_TIME = (
    r"(?:(?:,? +|[t:])(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r" ?(?P<half>[ap]m)?(?: ?(?:z|utc|uhr|[-+]\d\d(?::?\d\d)?))?)?"
)
_ISO = r"(?P<y>\d{4})(?P<sep>[-/.])(?P<m>\d\d?)[-/.](?P<d>\d\d?)"
_COMPACT = r"(?P<y>\d{4})(?P<m>\d\d)(?P<d>\d\d)"
_YEAR_MONTH = r"(?P<y>\d{4})-(?P<m>\d\d)"
_DAY_NAME = rf"(?P<d>\d\d?)(?:st|nd|rd|th|\.)?[-/ ]?(?P<m>{_NAME})[.,]?[-/ ]?(?P<y>\d{{4}}|\d\d)"
_NAME_DAY = rf"(?P<m>{_NAME})\.? (?P<d>\d\d?)(?:st|nd|rd|th)?,? (?P<y>\d{{4}})"
_OPEN = r"(?P<d>\d\d?)(?P<sep>[-/.]) ?(?P<m>\d\d?)[-/.] ?(?P<y>\d{4}|\d\d)"
_PARTS = ("y", "m", "d", "hour", "minute", "second")


@dataclass(frozen=True)
class Dates:
    parts: dict[str, np.ndarray]  # NaN where a spelling is no date; an open one is day first
    open_order: np.ndarray  # spellings like 03/04/2024
    short_year: np.ndarray
    separator: str

    @property
    def fits(self) -> np.ndarray:
        """Shaped like a date, although it may be an impossible one."""
        return ~np.isnan(self.parts["y"])

    @property
    def proofs(self) -> dict[str, np.ndarray]:
        """For each order, the spellings that prove it by a day after the twelfth."""
        first, second = (np.where(self.open_order, self.parts[part], 0) for part in "dm")
        return {"dmy": (first > 12) & (second <= 12), "mdy": (second > 12) & (first <= 12)}

    def orders(self) -> set[str]:
        return {order for order, proof in self.proofs.items() if proof.any()}

    def values(self, order: str, last_year: int) -> np.ndarray:
        written = dict(zip(order, (self.parts[part] for part in "dmy"), strict=True))
        reorder = self.open_order & (self.short_year | (order != "ymd"))
        year, month, day = (np.where(reorder, written[p], self.parts[p]) for p in "ymd")
        year = np.where(self.short_year, last_year - (last_year - year) % 100, year)
        hour, minute, second = (self.parts[part] for part in _PARTS[3:])
        # Nanoseconds reach from 1677 to 2262.
        valid = (year > 1677) & (year < 2262) & (month >= 1) & (month <= 12) & (day >= 1)
        valid &= (minute < 60) & (second < 61) & (hour * 3600 + minute * 60 + second <= 86_400)
        months = np.where(valid, (year - 1970) * 12 + month - 1, 0).astype(int).astype("M8[M]")
        days = months.astype("M8[D]") + np.where(valid, day - 1, 0).astype(int)
        valid &= days.astype("M8[M]") == months
        clock = np.rint(np.where(valid, hour * 3600 + minute * 60 + second, 0) * 1000)
        moments = days + clock.astype(int).astype("m8[ms]")
        return np.where(valid, moments, np.datetime64("NaT")).astype("M8[ns]")

    def format(self, order: str) -> str | None:
        if not self.open_order.any():
            return None
        return self.separator.join(f"%{part}" for part in order).replace("y", "Y")


def read_dates(cells: Cells, *, declared: bool) -> Dates:
    """Only in a column declared as dates can 20240131 or 2024-01 be one."""
    texts, size = pc.utf8_lower(narrow(cells).texts), len(cells.texts)
    parts = {part: np.full(size, np.nan) for part in _PARTS}
    open_order, short_year, separator = np.zeros(size, bool), np.zeros(size, bool), "-"
    for shape in (_ISO, _OPEN, _DAY_NAME, _NAME_DAY, *((_COMPACT, _YEAR_MONTH) * declared)):
        hit = matches(texts, shape + _TIME)
        if not hit.any():
            continue
        found = pc.extract_regex(texts.filter(hit), f"^{shape}{_TIME}$")
        fields = {field.name: found.field(field.name) for field in found.type}
        for part in _PARTS:
            parts[part][hit] = _figures(fields[part]) if part in fields else 1
        half = fields["half"].to_numpy(zero_copy_only=False)
        hour = parts["hour"][hit]
        parts["hour"][hit] = np.where(half == "", hour, hour % 12 + 12 * (half == "pm"))
        short_year[hit] = flags(pc.equal(pc.utf8_length(fields["y"]), 2))
        if shape == _OPEN:
            open_order, separator = hit, fields["sep"][0].as_py()
    return Dates(parts, open_order, short_year, separator)


def _figures(texts: pa.Array) -> np.ndarray:
    codes, distinct = pd.factorize(texts.to_numpy(zero_copy_only=False))
    return np.array([_MONTH.get(t) or float(t.replace(",", ".") or 0) for t in distinct])[codes]
