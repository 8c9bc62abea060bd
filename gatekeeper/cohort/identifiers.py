"""Recognising direct identifiers and free text from what a column holds and what it is called."""

import re

import numpy as np
import pandas as pd

from gatekeeper.core.schema import ColumnType
from gatekeeper.formats.column_names import Hint, hints

SERIALS = "record numbers"
FREE_TEXT = "free text"

_SAMPLE = 2000
_MOSTLY = 0.9
_BEYOND_ANY_COUNT = 11  # digits
_LONGEST = 300  # characters of a cell that are searched
_STREET = r"street|st|road|rd|avenue|ave|lane|ln|drive|way|close|court|blvd|boulevard|place"
_PATTERNS = {
    "e-mail addresses": r"\w@[\w-]+\.\w",
    "bank accounts": r"\b[A-Z]{2}\d{2}(?: ?[A-Z0-9]{4}){3,7}",
    "insurance numbers": r"^(?:[A-Z]\d{9}|\d{3}-\d\d-\d{4}|\d{3} \d{3} \d{4}|756(?:\.\d+){3}"
    r"|\d\d ?\d{6} ?[A-Z] ?\d{3})$",
    "phone numbers": r"^(?!\d\d[/-]\d\d[/-]\d\d)(?:(?:\+|\(?0)\d(?:[ ()/-]{0,3}\d){7,14}"
    r"|\(?\d{3}\)?[ .-]?\d{3}[.-]\d{4})$",
    "addresses": rf"(?i)^\d+\w?,? (?:[\w'.-]+ ){{1,3}}(?:{_STREET})\b"
    r"|(?:stra(?:ß|ss)e|str\.|weg|platz|allee|gasse|ring|damm|ufer) ?\d",
    "people's names": r"^(?:Mrs?|Ms|Miss|Dr|Prof|Herr|Frau)\.? (?:med\. )?[A-ZÄÖÜ]",
}
_BY_NAME: dict[Hint, str] = {
    "person": "people's names",
    "contact": "contact details",
    "address": "addresses",
}
# ICD-10, ICD-9, OPS and ATC. In a small cohort most patients have a code of their own.
_CLINICAL_CODE = (
    r"[A-Z]\d\d(?:\.?\d[\dA-Z]?)?[*+†!]?|[VE]?\d{2,3}\.\d\d?|\d-\d\d[\da-z](?:\.\w\w?)?"
    r"|[A-Z]\d\d[A-Z]{2}\d\d"
)
# Hashes, UUIDs, numbers beyond any count, and numbers behind a prefix such as PAT-.
_SERIAL_LABEL = (
    r"^(?:(?=.*\d)[\da-fA-F-]{16,}|\d{11,}(?:[.,]\d*)?|\d[.,]\d+[eE]\+?1\d"
    r"|[^\W\d_]{1,8}[-_/ #]?\d{6,})$"
)
# Frequent given and family names. A few hits among a column's labels give away the rest.
_NAMES = frozenset(
    re.findall(
        r"\w+",
        """james john robert michael william david richard joseph thomas charles daniel matthew
        paul mark george peter andrew jack oliver harry mary patricia jennifer linda elizabeth
        barbara susan jessica sarah karen nancy margaret emily emma olivia alice jane anna maria
        laura julia lisa sophie hannah lena mia eva hans klaus wolfgang jürgen stefan andreas uwe
        werner günter dieter frank markus christian jan lukas felix max karl otto heinz ursula
        monika petra sabine renate helga karin brigitte ingrid erika andrea claudia susanne katrin
        mehmet ali mohammed ahmed fatma ayse jose carlos smith johnson williams brown jones miller
        davis wilson taylor anderson moore jackson martin lee thompson harris clark lewis walker
        evans davies roberts robinson wright garcia rodriguez martinez hernandez lopez patel khan
        singh nguyen chen wang kim müller mueller schmidt schneider fischer weber meyer meier maier
        wagner becker schulz hoffmann schäfer koch bauer richter klein wolf schröder neumann
        schwarz zimmermann braun krüger hartmann lange huber gruber yilmaz kaya nowak kowalski""",
    )
)


def why_identifying(name: str, values: pd.Series, kind: ColumnType) -> str | None:
    """What the column seems to hold, if that must not be released. Never quotes a value."""
    present = values.dropna()
    distinct = present.nunique()
    if kind in ("boolean", "date", "datetime") or distinct < 3:
        return None
    if kind in ("category", "text"):
        return _of_labels(name, present)
    if hints(name, "contact", "address") and distinct > max(10, len(present) / 4):
        return "contact details"
    whole = whole_numbers(present)
    return SERIALS if len(whole) and _is_serial(name, whole) else None


def whole_numbers(numbers: pd.Series) -> pd.Series:
    """The whole ones, if nearly all are: a few damaged ids do not make a column a measurement."""
    whole = numbers[numbers % 1 == 0]
    return whole if len(whole) >= _MOSTLY * numbers.count() else whole[:0]


def are_long_serials(present: pd.Series, shortest: int = 8) -> bool:
    """Many whole numbers with more digits than anything is measured to."""
    numbers = np.unique(present.to_numpy(dtype=float))
    if len(numbers) < max(20, len(present) / 50) or numbers[0] < 0:
        return False
    widths = np.floor(np.log10(np.maximum(numbers, 1))) + 1
    usual = np.median(widths)
    if usual >= _BEYOND_ANY_COUNT:  # even when a spreadsheet has rounded them
        return True
    alike = len(numbers) >= len(present) / 5 and (widths == usual).mean() >= 0.85
    return bool(alike and usual >= shortest and (numbers % 10 == 0).mean() < 0.5)


def holds_clinical_codes(values: pd.Series) -> bool:
    return _share(_sample(values.dropna()), f"^(?:{_CLINICAL_CODE})$") >= 0.8


def _of_labels(name: str, present: pd.Series) -> str | None:
    counts = present.value_counts()
    labels = _sample(counts.index.to_series())
    alone = float((counts == 1).sum() / len(present))  # cells that no other row shares
    if reason := next((r for r, shape in _PATTERNS.items() if _share(labels, shape) >= 0.3), None):
        return reason
    if _are_names(labels):
        return "people's names"
    if len(counts) > min(10, len(present) / 4):
        if reason := next((r for hint, r in _BY_NAME.items() if hints(name, hint)), None):
            return reason
        if hints(name, "remark") and alone > 0.02:
            return FREE_TEXT
    if len(counts) <= 10 and alone < 1:
        return None
    if _is_named_serial(name, len(counts), len(present)):
        return SERIALS
    if len(counts) > max(20, len(present) / 50) and _share(labels, _SERIAL_LABEL) >= _MOSTLY:
        return SERIALS
    if holds_clinical_codes(labels) and (alone < 0.95 or hints(name, "sensitive")):
        return None
    if _share(labels, r"\S\s+\S") >= 0.5 and alone > 0.1 and len(counts) > 20:
        return FREE_TEXT
    if _share(labels, r"(?:\S+\s+){6}") >= 0.5 and alone > 0.02:
        return FREE_TEXT
    return "values that mostly belong to one row each" if alone > 0.5 else None


def _are_names(labels: pd.Series) -> bool:
    words = labels[labels.str.fullmatch(r"[^\W\d_]+(?:[ ,.'^-]+[^\W\d_]+){0,3}\.?")]
    parts = words.str.casefold().str.findall(r"\w+")
    known = [found for names in parts if (found := _NAMES.intersection(names))]
    enough = len(known) >= 0.03 * len(labels) and len(set().union(*known)) >= 4
    return enough and len(words) >= 0.8 * len(labels)


def _is_named_serial(name: str, distinct: int, cells: int) -> bool:
    """`ward_id` with a dozen values is a code; `case_id` with one for every few rows is not."""
    if hints(name, "patient_id"):
        return distinct > 10
    return hints(name, "serial") and distinct > max(10, cells / 5)


def _is_serial(name: str, present: pd.Series) -> bool:
    numbers = np.unique(present.to_numpy(dtype=float))
    if _is_named_serial(name, len(numbers), len(present)):
        return True
    if len(numbers) < 20 or numbers[0] < 0:
        return False
    # Measurements that are often next-door neighbours also tie, about half as often. Numbers
    # that are handed out never do.
    steps = np.diff(numbers)
    if len(numbers) == len(present) and (steps == steps.min()).sum() >= min(30, len(steps)):
        return True
    numbered = hints(name, "count_or_serial") and len(numbers) == len(present)
    return are_long_serials(present, 5 if numbered else 8)


def _sample(labels: pd.Series) -> pd.Series:
    return labels.iloc[:: len(labels) // _SAMPLE + 1].astype(str).str[:_LONGEST]


def _share(labels: pd.Series, pattern: str) -> float:
    return float(labels.str.contains(pattern).mean()) if len(labels) else 0.0
