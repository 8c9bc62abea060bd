"""Numbers with a detection limit or a unit in the cell."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from gatekeeper.core.kinds import OFFSETS, SIGNS, UNIT, Limit, Quantity
from gatekeeper.formats.reading.cells import Cells

FEW_LEVELS = 12  # up to so many numbers beside a limit or a word are a scale: 1, 2, 3, "4+"
_FEW_DOSES = 5
_MOST_LIMITS = 20
_CELL = (
    rf"(?P<sign>(?:{SIGNS}) ?)?(?P<prefix>[$€£] ?)?(?P<figure>[-−]?[.,]?\d(?:[\d.,'’ ]*\d)?)"
    rf"(?P<plus> ?\+)?(?P<suffix> ?{UNIT})?"
)
# Without a space before them, other letters make a code, such as 12345A.
JOINED_UNITS = re.compile(
    r"[%°‰$€£].*|.*/.+|[mkµμnd]?g|mcg|[mdµμ]l|[cmk]?m|mm[Hh]g|lbs?|bpm"
    r"|min|[hdwy]|wks?|mos?|yrs?|kcal|i\.?[ue]\.?",
    re.I,
)


@dataclass(frozen=True)
class Marks:
    """For each spelling, what stands around its figure. All are empty for a plain number."""

    fits: np.ndarray
    sign: np.ndarray  # with its space, as written
    plus: np.ndarray
    prefix: np.ndarray
    suffix: np.ndarray
    figure: np.ndarray

    @classmethod
    def of(cls, cells: Cells) -> "Marks":
        found = pc.extract_regex(cells.texts, f"^{_CELL}$")
        fits = found.is_valid().to_numpy(zero_copy_only=False)
        parts = {f.name: found.field(f.name).to_numpy(zero_copy_only=False) for f in found.type}
        return cls(fits, **{name: np.where(fits, part, "") for name, part in parts.items()})

    @property
    def censored(self) -> np.ndarray:
        return (self.sign != "") | (self.plus != "")

    @property
    def units(self) -> np.ndarray:
        return np.array([_plain(unit) for unit in self.prefix + self.suffix], dtype=object)


def recognise(cells: Cells, stated: np.ndarray) -> Quantity | None:
    """Its limits are still to be listed, which takes the decimal sign: see `limits_in`."""
    if cells.share(cells.matches(_CELL), stated) < 0.9:
        return None
    if not (cells.matches(r".*[^-−+\d.,'’ eE].*|.*\+") & stated).any():
        return None
    marks = Marks.of(cells)
    measured = len(set(marks.figure[stated & marks.fits & ~marks.censored]))
    with_unit = stated & (marks.units != "")
    if cells.share(with_unit, stated) >= 0.1:
        spellings: Counter[tuple[str, str]] = Counter()
        for place in np.flatnonzero(with_unit):
            spellings[marks.prefix[place], marks.suffix[place]] += cells.counts[place]
        (prefix, suffix), _ = spellings.most_common(1)[0]
        is_unit = prefix or suffix.startswith(" ") or JOINED_UNITS.fullmatch(suffix)
        if is_unit and len(set(marks.units[with_unit])) == 1 and measured > _FEW_DOSES:
            return Quantity(prefix=prefix, suffix=suffix)
        return None
    return Quantity() if (marks.censored & stated).any() and measured > FEW_LEVELS else None


def bare(cells: Cells, marks: Marks, kind: Quantity) -> Cells:
    """The figures alone. A cell with another unit stays as it is, and so is no number."""
    own_unit = (marks.units == "") | (marks.units == _plain(kind.prefix + kind.suffix))
    chosen = marks.fits & own_unit & ~cells.exact
    return cells.respelled(chosen, list(marks.figure[chosen]))


def limits_in(marks: Marks, figures: np.ndarray, counts: np.ndarray) -> tuple[str, ...]:
    """The commonest limits, each in its commonest spelling and with a decimal point."""
    found: dict[tuple[int, float], str] = {}
    for place in sorted(_censored(marks, figures), key=lambda place: -counts[place]):
        decimals = len(re.split("[.,]", marks.figure[place])[-1])
        padded = f"{figures[place]:.{min(decimals, 8)}f}"
        plain = np.format_float_positional(figures[place], 8, trim="-")
        digits = padded if padded == marks.figure[place].replace(",", ".") else plain
        spelled = f"{marks.sign[place]}{digits}" if marks.sign[place] else None
        found.setdefault(_meaning(marks, figures, place), spelled or digits + marks.plus[place])
    return tuple(sorted(list(found.values())[:_MOST_LIMITS], key=Limit.of))


def stand_ins(marks: Marks, figures: np.ndarray, kind: Quantity) -> tuple[np.ndarray, np.ndarray]:
    """The values, and which spellings hold a limit that the kind does not list.

    Such a cell joins the nearest listed limit that is true of it, or else counts as its figure.
    """
    values, unlisted = figures.copy(), np.zeros(len(figures), bool)
    for place in _censored(marks, figures):
        offset, figure = _meaning(marks, figures, place)
        true = [
            limit
            for limit in kind.censored
            if limit.is_lower == (offset < 0) and (figure - limit.figure) * offset >= 0
        ]
        nearest = min(
            true,
            key=lambda limit: (abs(limit.figure - figure), _offset(limit) != offset),
            default=None,
        )
        values[place] = nearest.stand_in if nearest else figure
        unlisted[place] = nearest is None or nearest.figure != figure
    return values, unlisted


def spell(numbers: np.ndarray, digits: list[str], kind: Quantity, decimal: str) -> list[str]:
    """From the numbers and their plain spellings."""
    limits = {
        limit.stand_in: re.sub(r"-?\d", kind.prefix + r"\g<0>", limit.spelled, count=1).replace(
            ".", decimal
        )
        for limit in kind.censored
    }
    return [
        limits.get(number, kind.prefix + text) + kind.suffix
        for number, text in zip(numbers, digits, strict=True)
    ]


def _censored(marks: Marks, figures: np.ndarray) -> list[int]:
    writable = (np.abs(figures) < 1e12) & ((figures >= 0) | (marks.sign != ""))
    return [int(place) for place in np.flatnonzero(marks.censored & writable)]


def _meaning(marks: Marks, figures: np.ndarray, place: int) -> tuple[int, float]:
    return OFFSETS[marks.sign[place].strip() or "+"], float(figures[place])


def _offset(limit: Limit) -> int:
    return round((limit.stand_in - limit.figure) / limit.last_digit * 1000)


def _plain(unit: str) -> str:
    return unit.strip().casefold()
