"""SPSS, Stata and SAS."""

import io
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyreadstat

from gatekeeper.core.request import ColumnSpec, Reading
from gatekeeper.core.schema import LABEL_TYPES
from gatekeeper.formats.reading import limits, typed
from gatekeeper.formats.reading.cells import EXACT, ColumnLabels, Sheet, declared_names, trimmed

# Dates and times are plain numbers, which only their display format marks. For each family of
# formats: the pattern of their names, the seconds in one unit, and the type. The first that fits
# decides.
_DAY = 86_400
_DATE, _MOMENT = pa.date32(), pa.timestamp("us")
_CLOCK, _DURATION = pa.time64("us"), pa.duration("us")
_SAS = (
    (r"TIME|HHMM", 1, _DURATION),
    (r"TIMEAMPM|TOD|(IS|[BE])8601TM|NLTIM(E|AP)", 1, _CLOCK),
    (r"DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC|WEEKV)|NLDATM[A-Z]*"
     r"|(IS|[BE])8601(D[NTXZ]|LX)|[A-Z]{3}DFDT", 1, _MOMENT),
    (r"DATE|DAY|DOWNAME|HE?B?DATE|JUL(DAY|IAN)|MINGUO|MON(NAME|TH|YY)|NENGO|PDJUL[GI]|QTRR?|YEAR"
     r"|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPSZ]?|YYMON|(YY)?WEEK[UVW]|WEEKDA(TE|TX|Y)"
     r"|WORDDAT[EX]|NLDATE[A-Z]*|(IS|[BE])8601DA|[A-Z]{3}DF(DD|DE|DN|DWN|MN|MY|WDX|WKX)",
     _DAY, _DATE),
)  # fmt: skip
_FAMILIES = {
    "sas7bdat": _SAS,
    "xport": _SAS,
    "sav": (
        (r"D?TIME", 1, _DURATION),
        (r"DATETIME|YMDHMS", 1, _MOMENT),
        (r"[AEJS]?DATE|MOYR|QYR|WKYR", 1, _DATE),
    ),
    "dta": (
        (r"%t[cC]\+?(HH|[hH]h):MM(:SS(\.s+)?)?(_?[aA]\.?[mM]\.?)?", 0.001, _CLOCK),
        (r"%t[cC].*", 0.001, _MOMENT),
        (r"%t?d.*", _DAY, _DATE),
    ),
}
_STATA_MONTHS = {"%tm": 1, "%tq": 3, "%th": 6}


def read_statistical(
    content: bytes, suffix: str, reading: Reading, declared: Mapping[str, ColumnSpec]
) -> Sheet:
    """Read a file of the format `suffix`: sav, dta, sas7bdat or xport."""

    def read(**options: object) -> tuple[dict[str, list[Any]], Any]:
        reader = getattr(pyreadstat, f"read_{suffix}")
        return reader(
            io.BytesIO(content), encoding=reading.encoding, output_format="dict", **options
        )

    _, facts = read(metadataonly=True)
    names = facts.column_names
    limits.check_shape(facts.number_rows or 0, len(names))
    values, _ = read(
        row_limit=min(limits.ROWS, limits.CELLS // max(len(names), 1)) + 1,
        disable_datetime_conversion=True,  # the library knows only some of the display formats
    )
    columns, labels = [], {}
    for name, known in zip(names, declared_names(names, declared), strict=True):
        single = facts.readstat_variable_types[name] == "float"
        column = pa.array(values.pop(name), pa.float32() if single else None, from_pandas=True)
        spelled = typed.spelled_column(
            _as_dates(column, suffix, facts.original_variable_types.get(name))
        )
        by_code = {
            _plain(typed.spelled(code)): trimmed(label)
            for code, label in facts.variable_value_labels.get(name, {}).items()
            if trimmed(label)
        }
        applied = bool(by_code) and _shows_labels(spelled, by_code, declared.get(known))
        columns.append(_labelled(spelled, by_code) if applied else spelled)
        title = facts.column_names_to_labels.get(name)
        if title or by_code:
            labels[known] = ColumnLabels(title=title or None, values=by_code, applied=applied)
    return replace(typed.collect(names, [columns], suffix), labels=labels)


def _as_dates(column: pa.Array, suffix: str, display: str | None) -> pa.Array:
    """Return the dates or durations that a column's numbers stand for, or else the column."""
    if not display or not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
        return column
    name = display.replace("%-", "%") if suffix == "dta" else display.upper().rstrip("0123456789.")
    numbers = column.cast(pa.float64()).fill_null(0).to_numpy()
    missing = column.is_null().to_numpy(zero_copy_only=False)
    if name[:3] in ("%tw", *_STATA_MONTHS):
        return pa.array(_first_days(np.floor(numbers).astype(int), name[:3]), mask=missing)
    for formats, unit, type in _FAMILIES[suffix]:
        if re.fullmatch(formats, name):
            elapsed = np.rint(numbers * (unit * 1000)).astype("i8").astype("m8[ms]")
            # A clock format hides whole days. A few are a duration's, and thousands a date's.
            if type == _DURATION or (type == _CLOCK and (abs(numbers) * unit < 366 * _DAY).all()):
                return pa.array(elapsed, mask=missing)
            origin = np.datetime64("1582-10-14" if suffix == "sav" else "1960-01-01", "us")
            return pa.array(origin + elapsed, mask=missing).cast(type)
    return column


def _first_days(periods: np.ndarray, kind: str) -> np.ndarray:
    """Return each period's first day. Stata counts from 1960, and gives a year 52 weeks."""
    if kind == "%tw":
        years, weeks = np.divmod(periods, 52)
        return (np.datetime64("1960") + years).astype("M8[D]") + 7 * weeks
    return (np.datetime64("1960-01") + periods * _STATA_MONTHS[kind]).astype("M8[D]")


def _shows_labels(
    column: pa.DictionaryArray, labels: dict[str, str], spec: ColumnSpec | None
) -> bool:
    """Whether labels replace the codes.

    For a declared column no row has a say, or one patient could change the spelling of a whole
    release. Otherwise each code needs a label of its own: a scale often labels only its ends.
    """
    if spec is None:
        codes = [_plain(text) for text in column.dictionary.to_pylist() if text]
        texts = {labels.get(code) for code in codes}
        return bool(codes) and None not in texts and len(texts) == len(codes)
    if spec.type not in LABEL_TYPES or spec.role == "patient_id":
        return False
    if listed := spec.public.categories:
        return len(set(listed) & set(labels.values())) > len(set(listed) & set(labels))
    return len(set(labels.values())) == len(labels) > 1


def _labelled(column: pa.DictionaryArray, labels: dict[str, str]) -> pa.DictionaryArray:
    texts = [labels.get(_plain(text), text) for text in column.dictionary.to_pylist()]
    return pa.array(texts, pa.string()).dictionary_encode().take(column.indices)


def _plain(text: str) -> str:
    return trimmed(text).removeprefix(EXACT)
