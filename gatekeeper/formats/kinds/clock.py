"""Times of day and durations, as minutes."""

import re
from typing import get_args

import numpy as np

from gatekeeper.core.kinds import Clock, ClockFormat
from gatekeeper.formats.column_names import hints
from gatekeeper.formats.reading.cells import Cells

_SHAPES = (
    r"(?:(?P<d>\d{1,5}) days?,? )?(?P<h>\d{1,5}):(?P<m>[0-5]\d)(?::(?P<s>[0-5]\d)(?:[.,]\d+)?)?"
    r" ?(?:(?P<half>[ap])\.?m\.?|uhr|h)?",
    r"(?P<h>\d{1,5}) ?(?:h|hrs?|std\.?) ?(?P<m>\d\d?) ?(?:m|mins?\.?)?(?: ?(?P<s>\d\d?) ?s)?",
    r"p(?:(?P<d>\d{1,5})d)?t(?:(?P<h>\d{1,5})h)?(?:(?P<m>\d{1,5})m)?(?:(?P<s>\d{1,5})s)?",
)
# A duration may leave out its hours or its minutes, but a column of only those has a unit.
_SHORT_SHAPES = (r"(?P<h>\d{1,5}) ?(?:h|hrs?|std\.?)", r"(?P<m>\d{1,5}) ?(?:m|mins?\.?)")
_DIGITS = r"(?P<h>[01]?\d|2[0-4])(?P<m>[0-5]\d)"
_FEW_TIMES = 5


def recognise(name: str, cells: Cells, stated: np.ndarray) -> Clock | None:
    if stated.sum() <= _FEW_TIMES:
        return None
    if hints(name, "time_of_day") and cells.matches(r"([01]\d|2[0-3])[0-5]\d")[stated].all():
        return Clock(format="0805") if cells.matches("0.*")[stated].any() else None
    timed = _matching(cells, _SHAPES) & stated
    if cells.share(timed, stated) < 0.2:
        return None
    if cells.share(timed | _matching(cells, _SHORT_SHAPES), stated) < 0.9:
        return None
    # Titres such as 1:20, 1:40 and 1:80 only look like times.
    if cells.matches(r"1:\d*0|1:(2|4|8|16|32)")[stated].all():
        return None
    texts = cells.listed(timed)[:500]
    values = [_minutes(text, _SHAPES) for text in texts]

    def written_alike(format: ClockFormat) -> int:
        return sum(spell(v, format) == text for v, text in zip(values, texts, strict=True))

    return Clock(format=max(get_args(ClockFormat), key=written_alike))


def as_minutes(cells: Cells, kind: Clock) -> Cells:
    """A plain number is no time, unless the format says so: it may be hours or minutes."""
    shapes = (*_SHAPES, *_SHORT_SHAPES, *[_DIGITS] * (kind.format == "0805"))
    chosen = _matching(cells, shapes)
    minutes = [repr(_minutes(text, shapes)) for text in cells.listed(chosen)]
    return cells.respelled(~chosen, ["?"] * int((~chosen).sum())).respelled(chosen, minutes, True)


def spell(minutes: float, format: ClockFormat) -> str:
    whole, s = divmod(max(round(minutes * 60), 0), 60)
    h, m = divmod(whole, 60)
    hour = f"{h:02}" if format.startswith("0") else f"{h}"
    seconds = f":{s:02}" if s or format.endswith(":00") else ""
    match format:
        case "0805":
            return f"{hour}{m:02}"
        case "8:05 AM" | "08:05 AM":
            hour = f"{(h - 1) % 12 + 1:0{format.index(':')}}"
            return f"{hour}:{m:02}{seconds} {'PM' if h % 24 >= 12 else 'AM'}"
        case "8h 5min":
            return f"{h}h {m}min" + f" {s}s" * bool(s)
        case "PT8H5M":
            return f"PT{h}H{m}M" + f"{s}S" * bool(s)
        case "0 days 08:05:00":
            return f"{h // 24} days {h % 24:02}:{m:02}{seconds}"
    return f"{hour}:{m:02}{seconds}"


def _matching(cells: Cells, shapes: tuple[str, ...]) -> np.ndarray:
    unnamed = re.sub(r"\?P<\w+>", "?:", "|".join(shapes))
    return cells.matches(f"(?i:{unnamed})") & cells.matches(r".*\d.*")


def _minutes(text: str, shapes: tuple[str, ...]) -> float:
    found = next(filter(None, (re.fullmatch(shape, text.lower()) for shape in shapes))).groupdict()
    d, h, m, s = (int(found.get(part) or 0) for part in "dhms")
    if half := found.get("half"):
        h = h % 12 + 12 * (half == "p")
    return (((d * 24 + h) * 60 + m) * 60 + s) / 60
