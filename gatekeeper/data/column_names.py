"""What a column's name hints at, in English and German. A hint is never a type."""

import re

_UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue"})
_NUMBER = r"(id|ids|nr|no|nbr|num|number|nummer|key|code|identifier|kennung|ref)"

# Each pattern must match whole words of the name. German compounds make the space optional.
_HINTS = {
    "patient_id": rf"(patient(en)?|pat|pt|subject|subj|person(en)?|participant|proband(en)?|member"
    rf"|client|study|studien|teilnehmer|record) ?{_NUMBER}|mrn|pid|u?subjid|pseudonym|empi"
    r"|medical record|^(patient|subject|proband|participant)$",
    "serial": rf"{_NUMBER}$|^id|\w+nummer|u?uid|guid|lfd|^(index|row|unnamed \d+)$",
}
_PATTERNS = {hint: re.compile(rf"\b(?:{words})\b") for hint, words in _HINTS.items()}


def hints(name: str, hint: str) -> bool:
    return bool(_PATTERNS[hint].search(_words(name)))


def _words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Za-z])(?=\d)", " ", name)
    return " ".join(re.findall(r"[^\W_]+", spaced.casefold().translate(_UMLAUTS)))
