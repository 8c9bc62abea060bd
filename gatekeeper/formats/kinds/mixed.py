"""The forms of a mixed column: which cells have one, and which forms a column seems to have."""

import re
from collections import Counter, defaultdict

import numpy as np
import pyarrow.compute as pc

from gatekeeper.core.forms import PERIODS, PLAIN, Form
from gatekeeper.core.kinds import SIGNS, UNIT
from gatekeeper.formats.kinds.labels import folded
from gatekeeper.formats.kinds.quantity import FEW_LEVELS, JOINED_UNITS
from gatekeeper.formats.reading.cells import Cells, matches
from gatekeeper.formats.reading.dates import Dates, read_dates

_NUMBER = r"[-−]?\d+(?:[.,]\d+)*"
_UNKNOWN = r"(?:00|99|xx|unk?|uk|nk|\?\?|--)"
_YEAR, _MONTH = r"(?P<y>(?:18|19|20)\d\d)", r"(?P<m>0?[1-9]|1[0-2]|[a-zä]{3,9})"
_PARTIAL_DATES = {
    "YYYY-MM": (
        rf"{_YEAR}[-/]{_MONTH}(?:[-/]{_UNKNOWN})?",
        rf"(?:{_UNKNOWN}[-/. ]?)?{_MONTH}[-/. ] ?{_YEAR}",
    ),
    "YYYY": (
        rf"{_YEAR}(?:[-/.]{_UNKNOWN}){{0,2}}(?:\.0)?",
        rf"(?:{_UNKNOWN}[-/. ]?){{1,2}}{_YEAR}",
    ),
}
# The patterns that are proposed. Letters before a number, as in E11.9, make a code.
_WITH_UNIT = rf"[$€£] ?#|# ?{UNIT}"
_SEVERAL = rf"#(?:(?: ?(?:[-–/x×+'(]|{UNIT}) ?){{1,2}}#){{1,3}}(?:[)\"]| ?{UNIT})?"
_LIMIT = rf"(?:{SIGNS}).*|.*\+"
_FEWEST_CELLS = 5  # that make a word or a pattern a habit, and no slip
_MOST_FORMS = 12


def numbers_in(cells: Cells, form: Form) -> tuple[np.ndarray, list[Cells]]:
    """Which spellings have the form's pattern, and each of its numbers as a column of its own."""
    if form.pattern in PERIODS:
        fits, starts = _partial_dates(cells, form.pattern)
        return fits, [only(starts, fits)]
    literals = (" ?".join(map(_escaped, text.split())) for text in form.pattern.split("#"))
    shape = " ?".join(
        piece
        for place, text in enumerate(literals)
        for piece in (f"(?P<n{place}>{_NUMBER})" * bool(place), text)
        if piece
    )
    fits, found = _extracted(cells, shape)
    return fits, [only(cells.respelled(fits, texts), fits) for texts in found.values()]


def only(cells: Cells, chosen: np.ndarray) -> Cells:
    """With every other cell missing."""
    return cells.respelled(~chosen, [""] * int((~chosen).sum()))


def open_ends(dates: Dates) -> dict[str, np.ndarray]:
    """The spellings of each date that stands for none, such as 9999-12-31, by its ISO form."""
    year, month, day = (dates.parts[part] for part in "ymd")
    month, day = np.minimum(month, day), np.maximum(month, day)
    round_day = (month == day) | ((month == 12) & (day == 31))
    found: dict[str, np.ndarray] = {}
    for place in np.flatnonzero(round_day & ~dates.short_year & ((year >= 2099) | (year < 1800))):
        word = f"{year[place]:04.0f}-{month[place]:02.0f}-{day[place]:02.0f}"
        found.setdefault(word, np.zeros(len(year), bool))[place] = True
    return found


def date_forms(cells: Cells, stated: np.ndarray, dates: Dates) -> tuple[Form, ...]:
    """Return the forms of a column of dates, or none if it is plain or holds something else."""
    if cells.share(cells.matches(r".*\d\d.*"), stated) < 0.2 or stated.sum() <= FEW_LEVELS:
        return ()
    partial = {pattern: _partial_dates(cells, pattern)[0] & stated for pattern in PERIODS}
    vague = partial["YYYY-MM"] | partial["YYYY"]
    full = dates.fits & stated & ~vague
    if cells.share(full | partial["YYYY-MM"], stated) < 0.2:
        return ()
    words = _words(cells, stated)
    ends = [word for word, spellings in open_ends(dates).items() if (spellings & full).any()]
    if not (vague.any() or words or ends) or _untidy(cells, stated, full | vague):
        return ()
    patterns = [PLAIN] * bool(full.any()) + [name for name, fits in partial.items() if fits.any()]
    return tuple(Form(pattern=pattern) for pattern in (*patterns, *ends, *words)[:_MOST_FORMS])


def number_forms(cells: Cells, stated: np.ndarray, plain: np.ndarray) -> tuple[Form, ...]:
    """Return the forms of a column of measurements, or none if it holds codes, bands or ids.

    `plain` are the spellings that are numbers as they stand.
    """
    numbered = cells.matches(r"[-−$€£ ]*\d.*") & stated
    if numbered.sum() <= FEW_LEVELS or cells.share(numbered, stated) < 0.1:
        return ()
    if (cells.matches(r"0\d.*") & stated).any():
        return ()
    found = {PLAIN: plain & stated} if (plain & stated).any() else {}
    for pattern in _patterns(cells, numbered & ~plain):
        fits, numbers = numbers_in(cells, Form(pattern=pattern))
        if len(numbers) == 1 or _vary_apart(numbers, fits):
            found[pattern] = fits & ~plain
    measured = np.logical_or.reduce([np.zeros_like(plain), *found.values()])
    coded = stated & ~measured & cells.matches(r"\pL+[-.]?\d.*")
    if measured.sum() <= FEW_LEVELS or coded.any() or _untidy(cells, stated, measured):
        return ()
    patterns = sorted(found, key=lambda pattern: -cells.counts[found[pattern]].sum())
    forms = (*patterns, *_words(cells, stated))[:_MOST_FORMS]
    return () if forms == (PLAIN,) else tuple(Form(pattern=pattern) for pattern in forms)


def _patterns(cells: Cells, chosen: np.ndarray) -> list[str]:
    """The usual patterns, each in its commonest spacing and case."""
    shapes = pc.replace_substring_regex(cells.texts.filter(chosen), r"^-?\d+(?:[.,]\d+)*", "#")
    shapes = pc.replace_substring_regex(shapes, r"\d+(?:[.,]\d+)*", "#")
    usual = matches(shapes, f"{_WITH_UNIT}|{_SEVERAL}")
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for shape, count in zip(
        shapes.filter(usual).to_pylist(), cells.counts[chosen][usual], strict=True
    ):
        if re.match(r"#(?: |.*#)|[$€£]", shape) or JOINED_UNITS.fullmatch(shape[1:]):
            spellings[shape.replace(" ", "").casefold()][shape] += count
    common = [each for each in spellings.values() if each.total() >= _FEWEST_CELLS]
    common.sort(key=lambda each: -each.total())
    shortlist = (each.most_common(1)[0][0] for each in common[:_MOST_FORMS])
    return [pattern for pattern in shortlist if len(pattern) <= 40]


def _vary_apart(numbers: list[Cells], fits: np.ndarray) -> bool:
    """Whether a pattern's numbers are measurements, and not the ends of a band or parts of an id.

    A band's one end settles the other. An id is long, or never repeats although its parts do.
    """
    counts, chance, most = numbers[0].counts[fits], 1.0, 0
    for number in numbers:
        if number.matches(r"0\d.*|\d{4}.*").any():
            return False
        codes = np.unique(number.listed(fits), return_inverse=True)[1]
        shares = np.bincount(codes, counts) / counts.sum()
        chance, most = chance * float(shares @ shares), max(most, len(shares))
    ties, expected = (counts * (counts - 1)).sum() / 2, chance * counts.sum() ** 2 / 2
    return bool(fits.sum() > 1.2 * most and ties >= expected / 4 - 2)


def _words(cells: Cells, stated: np.ndarray) -> list[str]:
    """The words that several cells hold, the commonest first, each in its commonest spelling."""
    worded = stated & ~cells.matches(r"(?s).*[\d#\pC].*|.{41,}|YYYY.*")
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for text, count in zip(cells.listed(worded), cells.counts[worded], strict=True):
        spellings[folded(text)][text] += count
    common = sorted(spellings.values(), key=lambda each: -each.total())
    return [each.most_common(1)[0][0] for each in common if each.total() >= _FEWEST_CELLS]


def _untidy(cells: Cells, stated: np.ndarray, fitting: np.ndarray) -> bool:
    """Whether too many of the other cells are neither a usual word nor a limit."""
    usual = (cells.counts >= _FEWEST_CELLS) & ~cells.matches(r"(?s).*\d.*")
    return cells.share(~(fitting | usual | cells.matches(_LIMIT)), stated) > 0.05


def _partial_dates(cells: Cells, pattern: str) -> tuple[np.ndarray, Cells]:
    """Which spellings are a month, or a year; and the cells with each as its first day."""
    fits, starts = np.zeros(len(cells.texts), bool), cells
    for shape in _PARTIAL_DATES[pattern]:
        chosen, found = _extracted(cells, shape)
        months = found.get("m", ["1"] * int(chosen.sum()))
        days = [
            f"{year}-{month}-1" if month.isdigit() else f"1 {month} {year}"
            for year, month in zip(found["y"], months, strict=True)
        ]
        fits, starts = fits | chosen, starts.respelled(chosen, days)
    if fits.any():  # `Spring 2019` is no month
        fits &= read_dates(only(starts, fits), declared=True).fits
    return fits, starts


def _extracted(cells: Cells, shape: str) -> tuple[np.ndarray, dict[str, list[str]]]:
    fits = cells.matches(f"(?i:{shape})")
    found = pc.extract_regex(cells.texts.filter(fits), f"(?i)^{shape}$")
    return fits, {field.name: found.field(field.name).to_pylist() for field in found.type}


def _escaped(text: str) -> str:
    return re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", text)
