"""Who has opted out. Each line of the list names patients, names nobody, or stops the command."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise

from gatekeeper.cohort import damaged_ids
from gatekeeper.cohort.optout_list import Line, read_lines
from gatekeeper.core.errors import InputError, Problem
from gatekeeper.core.request import Request
from gatekeeper.formats.reading.labels import patient_key

# Which of these patient keys a cohort holds. At sign-off only the ledger's hashes can say.
Lookup = Callable[[Collection[str]], Collection[str]]

_LIST = "The opt-out list"
_WORD = re.compile(r"""[^\s,;|:()\[\]<>"„“”]+""")
_WRAPPING = "'‘’`´=#*•.!?"
_MOST_WORDS = 4  # in one id, as in 943 476 5919
_MOST_LOST_DIGITS = 3  # an id that lost more ends in so many zeros that nothing else explains them


@dataclass(frozen=True)
class OptOuts:
    keys: frozenset[str]  # of the cohort's patients who are on the list
    unmatched: tuple[int, ...]  # the numbers of the lines that name none of them


@dataclass(frozen=True)
class _Candidate:
    """A run of a line's words, read as one id."""

    first: int
    last: int
    key: str


def read_opt_outs(request: Request) -> list[Line] | None:
    """None without a list."""
    if request.opt_out is None:
        return None
    with InputError.within(_LIST):
        lines = read_lines(request.opt_out, request.patient_id)
        InputError.raise_if_any(_damage(lines))
    return lines


def match(lines: list[Line], lookup: Lookup) -> OptOuts:
    """Raises InputError if a line may or may not name one of the cohort's patients."""
    candidates = {line.number: _candidates(line.text) for line in lines}
    known = set(lookup({c.key for found in candidates.values() for c in found}))
    keys: set[str] = set()
    unmatched, ambiguous = [], []
    for line in lines:
        found = [candidate for candidate in candidates[line.number] if candidate.key in known]
        if not found:
            unmatched.append(line)
        elif _is_clear(found, candidates[line.number], line.text):
            keys.update(candidate.key for candidate in found)
        else:
            ambiguous.append(line.number)
    cut = [line.number for line in unmatched if _may_be_cut(line.text, lookup)]
    unclear = Problem(
        cause=f"In {named(ambiguous)} it is ambiguous which number is a patient's id.",
        fix="Write one id a line, without a thousands separator and with nothing beside it.",
    )
    with InputError.within(_LIST):
        InputError.raise_if_any(
            [unclear] * bool(ambiguous) + [_damaged(damaged_ids.CUT, cut)] * bool(cut)
        )
    return OptOuts(frozenset(keys), tuple(line.number for line in unmatched))


def notes(found: OptOuts, patient_id: str | None) -> list[Problem]:
    if found.unmatched:
        nobody = "" if found.keys else "No id on the opt-out list occurs in the data. "
        verb = "matches" if len(found.unmatched) == 1 else "match"
        cause = f"{nobody}In the opt-out list, {named(found.unmatched)} {verb} nobody in the data."
        fix = (
            f"Unless they are headings or other patients, write them as `{patient_id}` is written."
        )
        return [Problem(cause=cause, fix=fix)]
    empty = Problem(cause="The opt-out list is empty.", fix="Check that it was exported whole.")
    return [] if found.keys else [empty]


def named(numbers: Collection[int]) -> str:
    """As in `lines 2, 5 to 9`."""
    runs = [[n for _, n in run] for _, run in groupby(enumerate(numbers), lambda p: p[1] - p[0])]
    parts = (f"{run[0]} to {run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs)
    return f"line{'s' * (len(numbers) != 1)} {', '.join(parts)}"


def _candidates(text: str) -> list[_Candidate]:
    words = _words(text)
    found = {_Candidate(0, len(words) - 1, patient_key(text))}
    for first, start in enumerate(words):
        for last, end in enumerate(words[first : first + _MOST_WORDS], first):
            written = text[start.start() : end.end()]
            for spelling in (written, written.strip(_WRAPPING)):
                found.add(_Candidate(first, last, patient_key(spelling)))
    if re.fullmatch(r"\d+(-\d+)+|\d{3} \d{3} \d{4}", text):  # digits in groups, for the eye
        found.add(_Candidate(0, len(words) - 1, patient_key(re.sub(r"\D", "", text))))
    return sorted(found, key=lambda candidate: (candidate.first, candidate.last))


def _words(text: str) -> list[re.Match[str]]:
    return [word for word in _WORD.finditer(text) if word[0].strip(_WRAPPING + "-–")]


def _is_clear(found: list[_Candidate], candidates: list[_Candidate], text: str) -> bool:
    """A bare number among other words may be an age, a year or half of a larger number."""
    words = [word[0].strip(_WRAPPING) for word in _words(text)]
    whole = [c for c in found if (c.first, c.last) == (0, len(words) - 1)]
    if whole and not all(c.key.isdecimal() for c in whole):
        return len({c.key for c in found if not c.key.isdecimal()}) == 1
    if any(a.last >= b.first and a.key != b.key for a, b in pairwise(found)):
        return False
    numbers = [c for c in found if c.key.isdecimal()]
    if whole or not numbers:
        return True
    joined = [c for c in candidates if c.key.isdecimal() and c.last > c.first]
    if any(j.first <= c.first <= j.last and j.key != c.key for j in joined for c in numbers):
        return False
    return all(map(str.isdecimal, words)) or all(c.first == 0 for c in numbers)


def _damage(lines: list[Line]) -> Iterator[Problem]:
    places: dict[str, list[int]] = {}
    for line in lines:
        for written in {line.text, *re.split(r"[\s;|]+", line.text), *line.text.split(",")}:
            places.setdefault(written.strip("'\"="), []).append(line.number)
    found = damaged_ids.damage(places)
    for line in lines:
        if line.stored_as_number and damaged_ids.is_long(line.text):
            found.setdefault(damaged_ids.CUT, set()).add(line.text)
    for cause, ids in found.items():
        yield _damaged(cause, {number for written in ids for number in places[written]})


def _may_be_cut(text: str, lookup: Lookup) -> bool:
    """Whether a patient's id would have become this one, had a spreadsheet held it as a number."""
    for word in _words(text):
        key = patient_key(word[0].strip(_WRAPPING))
        if damaged_ids.is_long(key) and damaged_ids.ends_in_zeros(key):
            lost = len(key) - damaged_ids.EXCEL_DIGITS
            if lost > _MOST_LOST_DIGITS or lookup(
                [str(int(key) + step) for step in range(-(10**lost) // 2, 10**lost)]
            ):
                return True
    return False


def _damaged(cause: str, numbers: Collection[int]) -> Problem:
    return Problem(
        cause=f"{cause}, in {named(sorted(numbers))}.",
        fix="Export the ids again from their source, as text.",
    )
