"""The forms of a mixed column: which cells have one, and which forms a column seems to have."""

import re
from collections import Counter, defaultdict

import numpy as np
import pyarrow.compute as pc

from gatekeeper.core.forms import PERIODS, PLAIN, Form
from gatekeeper.core.kinds import SIGNS, UNIT
from gatekeeper.formats.kinds.calendar import DIGITS
from gatekeeper.formats.kinds.labels import folded
from gatekeeper.formats.kinds.quantity import FEW_LEVELS, JOINED_UNITS
from gatekeeper.formats.reading.cells import Cells, matches
from gatekeeper.formats.reading.dates import Dates, read_dates
from gatekeeper.formats.reading.labels import composed

_NUMBER = r"[-−]?\d+(?:[.,]\d+)*"
_UNKNOWN = r"(?:00|99|xx|unk?|uk|nk|\?\?|--)"
_YEAR, _MONTH, _NAME = r"(?P<y>(?:18|19|20)\d\d)", r"0[1-9]|1[0-2]", r"[a-zä]{3,9}"
_PARTIAL_DATES = {
    "YYYY-MM": (
        rf"{_YEAR}[-/](?P<m>[1-9]|{_MONTH}|{_NAME})(?:[-/]{_UNKNOWN})?",
        rf"{_YEAR}\.?(?P<m>{_MONTH})(?:\.?{_UNKNOWN})?",
        rf"(?:{_UNKNOWN}[-/. ]?)?(?P<m>[1-9]|{_MONTH})[-/. ] ?{_YEAR}",
        rf"(?:{_UNKNOWN}[-/. ]?)?(?P<m>{_NAME})[-/., ]? ?{_YEAR}",
        rf"(?P<m>[1-9]|{_MONTH})[-/]{_UNKNOWN}[-/]{_YEAR}",
    ),
    "YYYY": (
        rf"{_YEAR}(?:[-/.]?{_UNKNOWN}){{0,2}}(?:\.0)?",
        rf"(?:{_UNKNOWN}[-/. ]?){{1,2}}{_YEAR}",
    ),
}
# What spreadsheets and databases write for no date, besides the dates that no patient can have.
_NULL_DATES = (18991230, 18991231, 19000101, 19700101, 20790606)
# The patterns that are proposed. Letters right before a number, as in E11.9, make a code.
_SIGN_BEFORE, _WORD_BEFORE = r"(?:[$€£~≈]|CHF|EUR|GBP|USD) ?", r"\pL{1,12}[.:]? \(?"
_BEFORE = rf"(?:{_SIGN_BEFORE}|{_WORD_BEFORE})?"
_ONE = rf"{_BEFORE}#(?:[)*]| ?{UNIT})?"
_SEVERAL = (
    rf"{_BEFORE}#(?:(?: ?(?:[-–/\\:*×+±'(]|{UNIT}) ?){{1,2}}#){{1,3}}[)\"]?(?: ?{UNIT}){{0,2}}"
)
_SERIAL = r"0\d.*|\d{4}.*"  # a part of an id
_LIMIT = rf"(?:{SIGNS}).*|.*\+"
_FEWEST_CELLS = 5  # that make a word or a pattern a habit, and no slip
_LEAST_SHARE = 0.03  # of the cells, that hold numbers or dates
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
    # Any other far date, such as 2109-03-03, may be a patient's own: mistyped, or shifted.
    turn = np.isin(100 * month + day, (101, 1231)) | ((month == day) & (year % 1111 == 0))
    impossible = turn & ((year >= 2099) | (year < 1800))
    null = np.isin(10_000 * year + 100 * month + day, _NULL_DATES)
    found: dict[str, np.ndarray] = {}
    for place in np.flatnonzero((impossible | null) & ~dates.short_year):
        word = f"{year[place]:04.0f}-{month[place]:02.0f}-{day[place]:02.0f}"
        found.setdefault(word, np.zeros(len(year), bool))[place] = True
    return found


def date_forms(cells: Cells, stated: np.ndarray) -> tuple[Form, ...]:
    """Return the forms of a column of dates, or none if it is plain or holds something else."""
    dated = cells.matches(r"(?:.*\D)?(?:18|19|20)\d\d.*|\d\d?[-/. ]\w+[-/. ]\d\d\b.*")
    if cells.share(dated, stated) < _LEAST_SHARE or stated.sum() <= FEW_LEVELS:
        return ()
    dates = read_dates(cells, declared=True)
    partial = {pattern: _partial_dates(cells, pattern)[0] & stated for pattern in PERIODS}
    vague = partial["YYYY-MM"] | partial["YYYY"]
    full = dates.fits & stated & ~vague & (~cells.matches(r"\d+") | cells.matches(DIGITS))
    if cells.share(full | partial["YYYY-MM"], stated) < _LEAST_SHARE:
        return ()
    # Among dates of its own time, 1970-01-01 is one of them.
    ends, years = open_ends(dates), dates.parts["y"]
    real = years[full & ~np.logical_or.reduce([vague, *ends.values()])]
    words = [w for w, own in ends.items() if (own & full).any() and all(abs(real - int(w[:4])) > 5)]
    words += _words(cells, stated & ~cells.matches(r"(?s).*\d.*"))
    if not (vague.any() or words) or _untidy(cells, stated, full | vague):
        return ()
    patterns = [PLAIN] * bool(full.any()) + [name for name, fits in partial.items() if fits.any()]
    return tuple(Form(pattern=pattern) for pattern in (*patterns, *words)[:_MOST_FORMS])


def number_forms(cells: Cells, stated: np.ndarray, plain: np.ndarray) -> tuple[Form, ...]:
    """Return the forms of a column of measurements, or none if it holds codes, bands or ids.

    `plain` are the spellings that are numbers as they stand.
    """
    numbered = cells.matches(rf"[-−]?{_BEFORE}\d.*") & stated
    if numbered.sum() <= FEW_LEVELS or cells.share(numbered, stated) < _LEAST_SHARE:
        return ()
    if (cells.matches(r"0\d.*") & stated).any():
        return ()
    found = {PLAIN: plain & stated} if (plain & stated).any() else {}
    for pattern in _patterns(cells, numbered & ~plain, (plain & stated).sum() > FEW_LEVELS):
        fits, numbers = numbers_in(cells, Form(pattern=pattern))
        if len(numbers) == 1 or _vary_apart(numbers, fits):
            found[pattern] = fits & ~plain
        elif ratio := _with_fixed_term(pattern, numbers, fits):
            found[ratio] = fits
    measured = np.logical_or.reduce([np.zeros_like(plain), *found.values()])
    # Beside many numbers, a few usual cells such as `2-5` are words too.
    others = stated & ~measured & ~cells.matches(_LIMIT)
    usual = others & (cells.counts >= _FEWEST_CELLS) & (others.sum() <= FEW_LEVELS)
    coded = others & cells.matches(r"\pL+[-.]?\d.*")
    if measured.sum() <= FEW_LEVELS or coded.any() or _untidy(cells, stated, measured | usual):
        return ()
    patterns = sorted(found, key=lambda pattern: -cells.counts[found[pattern]].sum())
    worded = ~cells.matches(r"(?s).*\d.*") | usual
    forms = (*patterns, *_words(cells, stated & worded))[:_MOST_FORMS]
    return () if forms == (PLAIN,) else tuple(Form(pattern=pattern) for pattern in forms)


def _patterns(cells: Cells, chosen: np.ndarray, among_numbers: bool) -> list[str]:
    """The usual patterns, each in its commonest spacing and case."""
    shapes = pc.replace_substring_regex(cells.texts.filter(chosen), r"^-?\d+(?:[.,]\d+)*", "#")
    shapes = pc.replace_substring_regex(shapes, r"\d+(?:[.,]\d+)*", "#")
    # `12345A` and `Ward 12` are codes, whereas `36.5C`, and `ca. 12` among numbers, are measured.
    coded = matches(shapes, r"#\pL[^#]*") & ~matches(shapes, f"#(?i:{JOINED_UNITS.pattern})")
    coded &= ~cells.matches(r"\d+[.,]\d.*")[chosen]
    if not among_numbers:
        coded |= matches(shapes, f"{_WORD_BEFORE}#[^#]*") & ~matches(shapes, f"{_SIGN_BEFORE}.*")
    fits = matches(shapes, f"{_ONE}|{_SEVERAL}") & ~matches(shapes, "#|.{41,}") & ~coded
    return _usual(shapes.filter(fits).to_pylist(), cells.counts[chosen][fits])[:_MOST_FORMS]


def _with_fixed_term(pattern: str, numbers: list[Cells], fits: np.ndarray) -> str | None:
    """Return a ratio's pattern with the term that never varies written out, as in `#/30`."""
    terms = [set(number.listed(fits)) for number in numbers]
    ratio = re.fullmatch("# ?[/:] ?#", pattern) and min(map(len, terms)) == 1
    repeats = FEW_LEVELS < fits.sum() < numbers[0].counts[fits].sum() / 3
    if not (ratio and repeats) or any(number.matches(_SERIAL).any() for number in numbers):
        return None
    return pattern.replace("#", "{}").format(*(min(t) if len(t) == 1 else "#" for t in terms))


def _vary_apart(numbers: list[Cells], fits: np.ndarray) -> bool:
    """Whether a pattern's numbers are measurements, and not the ends of a band or parts of an id.

    A band's one end settles the other. An id is long, or never repeats although its parts do.
    """
    counts, chance, most = numbers[0].counts[fits], 1.0, 0
    for number in numbers:
        if number.matches(_SERIAL).any():
            return False
        codes = np.unique(number.listed(fits), return_inverse=True)[1]
        shares = np.bincount(codes, counts) / counts.sum()
        chance, most = chance * float(shares @ shares), max(most, len(shares))
    ties, expected = (counts * (counts - 1)).sum() / 2, chance * counts.sum() ** 2 / 2
    return bool(fits.sum() > 1.2 * most and ties >= expected / 4 - 2)


def _words(cells: Cells, chosen: np.ndarray) -> list[str]:
    worded = chosen & ~cells.matches(r"(?s).*[#\pC].*|.{41,}|YYYY.*")
    return _usual(list(map(composed, cells.listed(worded))), cells.counts[worded])


def _usual(texts: list[str], counts: np.ndarray) -> list[str]:
    """The texts that several cells hold, the commonest first, each in its commonest spelling."""
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for text, count in zip(texts, counts, strict=True):
        spellings[re.sub(" ?# ?", "#", folded(text))][text] += count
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
