"""Dates in SPSS, Stata and SAS: plain numbers, which only their display format marks as dates."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

_DAY = 86_400
_STATA_MONTHS = {"%tm": 1, "%tq": 3, "%th": 6}


@dataclass(frozen=True)
class _Family:
    """Display formats whose numbers count the same unit from the same day."""

    formats: str
    origin: str
    seconds: float  # in one unit
    kept: pa.DataType


_DATE, _MOMENT, _CLOCK = pa.date32(), pa.timestamp("us"), pa.time64("us")
# The first family that fits decides. A SAS or SPSS name is followed by its width.
_SAS = (
    _Family(r"TIME|TIMEAMPM|HHMM|TOD|(IS|[BE])8601TM|NLTIM(E|AP)", "1960-01-01", 1, _CLOCK),
    _Family(
        r"DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC|WEEKV)|NLDATM[A-Z]*"
        r"|(IS|[BE])8601(D[NTXZ]|LX)|[A-Z]{3}DFDT",
        "1960-01-01", 1, _MOMENT,
    ),
    _Family(
        r"DATE|DAY|DOWNAME|HE?B?DATE|JUL(DAY|IAN)|MINGUO|MON(NAME|TH|YY)|NENGO|PDJUL[GI]|QTRR?|YEAR"
        r"|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPSZ]?|YYMON|(YY)?WEEK[UVW]|WEEKDA(TE|TX|Y)"
        r"|WORDDAT[EX]|NLDATE[A-Z]*|(IS|[BE])8601DA|[A-Z]{3}DF(DD|DE|DN|DWN|MN|MY|WDX|WKX)",
        "1960-01-01", _DAY, _DATE,
    ),
)  # fmt: skip
_FAMILIES = {
    "sas7bdat": _SAS,
    "xport": _SAS,
    "sav": (
        _Family(r"D?TIME", "1582-10-14", 1, _CLOCK),
        _Family(r"DATETIME|YMDHMS", "1582-10-14", 1, _MOMENT),
        _Family(r"[AEJS]?DATE|MOYR|QYR|WKYR", "1582-10-14", 1, _DATE),
    ),
    "dta": (
        _Family(r"%tcHH:MM(:SS)?", "1960-01-01", 0.001, _CLOCK),
        _Family(r"%t[cC].*", "1960-01-01", 0.001, _MOMENT),
        _Family(r"%t?d.*", "1960-01-01", _DAY, _DATE),
    ),
}


def as_dates(column: pa.Array, suffix: str, display: str | None) -> pa.Array:
    """The dates that a column's numbers stand for, or else the column as it is."""
    if not display or not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
        return column
    name = display.replace("%-", "%") if suffix == "dta" else display.upper().rstrip("0123456789.")
    numbers = column.cast(pa.float64()).fill_null(0).to_numpy()
    gaps = column.is_null().to_numpy(zero_copy_only=False)
    if name[:3] in ("%tw", *_STATA_MONTHS):
        return pa.array(_first_days(np.floor(numbers).astype(int), name[:3]), mask=gaps)
    for family in _FAMILIES[suffix]:
        if re.fullmatch(family.formats, name):
            # In two parts, since a double cannot count the microseconds since 1582.
            seconds, fraction = np.divmod(numbers * family.seconds, 1)
            moments = np.datetime64(family.origin, "us") + seconds.astype("i8").astype("m8[s]")
            moments += np.rint(fraction * 1000).astype("i8").astype("m8[ms]")
            return pa.array(moments, mask=gaps).cast(family.kept)
    return column


def _first_days(periods: np.ndarray, kind: str) -> np.ndarray:
    """Stata counts these from 1960, and gives every year 52 weeks."""
    if kind == "%tw":
        years, weeks = np.divmod(periods, 52)
        return (np.datetime64("1960") + years).astype("M8[D]") + 7 * weeks
    return (np.datetime64("1960-01") + periods * _STATA_MONTHS[kind]).astype("M8[D]")
