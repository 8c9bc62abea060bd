"""Labels: which spellings mean missing, which say yes or no, and which name the same patient."""

import re
import unicodedata

import numpy as np
import pyarrow.compute as pc

from gatekeeper.formats.reading.cells import Cells

MISSING = (
    r"|\?|\.|NA|na|<NA>|NaN|nan|NAN|NaT|\\N|(?i:n/a|n\. ?a\.?|k\. ?a\.?|null|\(null\))"
    r"|#(N/A|NV|NULL!|DIV/0!|VALUE!|WERT!|REF!|BEZUG!|NUM!|ZAHL!|NAME\?)"
)
# Labels among other labels, and missing values among numbers or dates.
DASHES = r"[-–—]+"
MISSING_WORDS = (
    r"(?i:none|missing|unknown|unbekannt|fehlt|fehlend|keine angabe|n\.? ?[bd]\.?|ka|[-+]?inf)"
)

TRUTH = dict.fromkeys(("1", "yes", "y", "true", "t", "ja", "j", "wahr"), 1.0) | dict.fromkeys(
    ("0", "no", "n", "false", "f", "nein", "falsch"), 0.0
)
_WHOLE = re.compile(r"([-+]?\d+)[.,]0{1,2}|(\d{1,3}(?:[.,' ]\d{3})+)")


def read_labels(cells: Cells, present: np.ndarray, *, as_written: bool = False) -> np.ndarray:
    """One label a spelling. 1.0 is the label 1, except among codes like 250.0 and 250.01."""
    texts = cells.texts
    if not as_written and cells.matches(r"-?\d+([.,]0+)?")[present].all():
        texts = pc.replace_substring_regex(texts, r"[.,]0+$", "")
    labels = texts.to_numpy(zero_copy_only=False, writable=True)
    unusual = cells.matches(r"(?s).*[\r\pM].*")
    labels[unusual] = [composed(label) for label in labels[unusual]]
    labels[~present] = None
    return labels


def without_zero_decimals(label: str) -> str:
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", label)


def composed(text: str) -> str:
    """One spelling of an accented letter, and of a line break."""
    return unicodedata.normalize("NFC", re.sub("\r\n?", "\n", text))


def as_pair(labels: np.ndarray, counts: np.ndarray) -> np.ndarray | None:
    """Every yes in its most common spelling, and every no. None if there is any other label."""
    usual: dict[float, str] = {}
    for place in np.argsort(-counts, kind="stable"):
        if (label := labels[place]) is not None:
            if label.casefold() not in TRUTH:
                return None
            usual.setdefault(TRUTH[label.casefold()], label)
    return np.array([label and usual[TRUTH[label.casefold()]] for label in labels], dtype=object)


def patient_key(written: str) -> str:
    """An id without what a spreadsheet changes: case, padding, leading zeros and number format."""
    key = written.strip().casefold()
    if not key.isdecimal() and (whole := _WHOLE.fullmatch(key)):
        key = whole[1] or re.sub(r"\D", "", whole[2])
    return (key.lstrip("0") or "0") if key.isdecimal() else key
