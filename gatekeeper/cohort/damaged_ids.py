"""Ids that a spreadsheet has changed for good. No such id can be matched to its patient."""

import math
import re
from collections.abc import Callable, Collection

EXCEL_DIGITS = 15
_DOUBLE_LIMIT = 2**53
_ERRORS = 4.5  # standard errors: three ids that all end in 0 are too many, and two are not
_ROUNDED = re.compile(r"\d([.,]\d+)?[eE]\+\d\d")
_AS_DATE = re.compile(
    r"\d{4}-\d\d-\d\d 00:00:00"
    r"|\d\d?(-|\. )(jan|feb|mar|mrz|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz])",
    re.I,
)

ROUNDED = "A spreadsheet has rounded ids to the form 1.23E+11"
CUT = "A spreadsheet has stored long ids as numbers, which keep only their first 15 digits"
AS_DATES = "A spreadsheet has turned ids into dates"
HIDDEN = "A spreadsheet has written ### in place of ids"


def damage(ids: Collection[str]) -> dict[str, set[str]]:
    """The damaged ones among distinct ids, by cause."""
    long = [written for written in ids if is_long(written)]
    found = {
        ROUNDED: set(filter(_ROUNDED.fullmatch, ids)),
        AS_DATES: set(filter(_AS_DATE.fullmatch, ids)),
        HIDDEN: {written for written in ids if written.startswith("###")},
        CUT: _beyond_chance(long, ends_in_zeros, 0.1)
        | _beyond_chance([n for n in long if int(n) > _DOUBLE_LIMIT], _fits_a_double, 0.5),
    }
    return {cause: damaged for cause, damaged in found.items() if damaged}


def is_long(written: str) -> bool:
    return written.isdecimal() and EXCEL_DIGITS < len(written.lstrip("0")) < 100


def ends_in_zeros(written: str) -> bool:
    return not written.lstrip("0")[EXCEL_DIGITS:].strip("0")


def _fits_a_double(written: str) -> bool:
    return int(float(written)) == int(written)


def _beyond_chance(ids: list[str], looks_cut: Callable[[str], bool], share: float) -> set[str]:
    """Those that look cut, if they are far more than the `share` of whole ids that do."""
    cut = set(filter(looks_cut, ids))
    expected = share * len(ids)
    far_more = len(cut) > 1.9 * expected and len(cut) > expected + _ERRORS * math.sqrt(expected)
    return cut if far_more else set()
