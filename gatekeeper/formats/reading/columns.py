"""One column: the kind and type that its content suggests, and its values under them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np
import pyarrow.compute as pc

from gatekeeper.core.errors import InputError, Problem
from gatekeeper.core.forms import Form
from gatekeeper.core.kinds import AnyKind, Calendar, Clock, Code, Labels, Options, Quantity
from gatekeeper.core.request import ColumnSpec, Reading
from gatekeeper.core.schema import ColumnType
from gatekeeper.formats.kinds import calendar, clock, mixed, quantity
from gatekeeper.formats.kinds import labels as label_kinds
from gatekeeper.formats.kinds.quantity import FEW_LEVELS, Marks
from gatekeeper.formats.kinds.recognise import recognise
from gatekeeper.formats.reading import labels
from gatekeeper.formats.reading.cells import Cells, counted
from gatekeeper.formats.reading.dates import Dates, read_dates
from gatekeeper.formats.reading.numbers import Numbers, read_numbers

NUMERIC, TEMPORAL = ("integer", "number"), ("date", "datetime")

_MOSTLY = 0.9  # of the cells: the rest are strays in a column of numbers or dates
_LEAST_PROOF = 0.05  # of the doubtful cells
_FEW_FRACTIONS = 0.01  # of the cells of a column of whole numbers
_RIVALS = {".": ",", ",": ".", "dmy": "mdy", "mdy": "dmy"}
_TEXT_LENGTH = 20
_RECENT_YEARS = 50
# Leading zeros, more digits than a double holds, or letters beside digits as in V57 and 8E10.
_CODE = r"0\d+([.,]\d+)?|\d{16,}|\d+[eE]\d+"
_LETTERED_CODE = r"\pL+[-.]?\d[\pL\d.-]*|\d+\pL\d*"


@dataclass(frozen=True)
class Habits:
    """What settles 1.234 and 03/04/2024 where a column cannot: the rest of its file."""

    decimal: str | None
    date_order: str | None
    proofs: Mapping[str, int]  # how many cells prove each decimal sign and each order
    usual_decimal: str | None  # where no cell proves one

    def settle(self, reading: str | None, doubtful: int, usual: str | None) -> bool:
        """Whether this reading may be given to so many doubtful cells.

        A few cells do not overturn what would hold without them, or one patient's slip would
        rewrite every other row.
        """
        if reading is None:
            return False
        rival = _RIVALS[reading]
        contested = self.proofs[rival] > 0 or usual == rival
        return not (contested and 0 < self.proofs[reading] < _LEAST_PROOF * doubtful)


class RawColumn:
    def __init__(self, name: str, cells: Cells, reading: Reading, spec: ColumnSpec | None) -> None:
        self.name, self.reading, self.spec = name, reading, spec
        self.notes: list[Problem] = []
        self.kind: AnyKind | None = spec.kind if spec else None
        self.forms: tuple[Form, ...] = ()
        self.parts: dict[str, np.ndarray] = {}  # of a mixed column: each spelling's values
        self.written = self.cells = cells  # `cells` become those of a plain column

        missing = [*reading.missing, *(spec.missing if spec else ())]
        self._labelled = cells.among(reading.not_missing)
        self.present = ~(cells.matches(labels.MISSING) & ~self._labelled) & ~cells.among(missing)
        self._dashes = cells.matches(labels.DASHES) & ~self._labelled
        self._words = cells.matches(labels.MISSING_WORDS) & ~self._labelled
        self.numbers: Numbers = read_numbers(cells)
        if codes := [float(text) for text in missing if text.removeprefix("-").isdecimal()]:
            self.present &= ~np.isin(self.numbers.values(reading.decimal or "."), codes)

        if spec is None:
            self.kind = self.suggested_kind
        if isinstance(self.kind, Calendar) and self.kind.written:
            self._words |= calendar.no_dates(cells)
        self.cells = self._plain()
        if self.cells is not cells:
            self.numbers = read_numbers(self.cells)

    @property
    def plain_columns(self) -> list["RawColumn"]:
        """The columns whose numbers and dates show how the file spells them."""
        return [self]

    @cached_property
    def suggested_kind(self) -> AnyKind | None:
        """The kind that the cells suggest, for a column that has none yet."""
        if self.reading.decimal == "." and label_kinds.may_be_ticks(self.written, self.stated):
            return Options(separator=",")
        return recognise(self.name, self.cells, self.present, self.stated, self.numbers)

    @cached_property
    def _marks(self) -> Marks:
        return Marks.of(self.written)

    @cached_property
    def dates(self) -> Dates:
        return read_dates(self.cells, declared=bool(self.spec and self.spec.type in TEMPORAL))

    @property
    def stated(self) -> np.ndarray:
        """The spellings that must fit if this is a column of numbers or dates."""
        return self.present & ~self._dashes & ~self._words

    @cached_property
    def type(self) -> ColumnType:
        """The type, short of what takes the values: `integer` and `date` come from `read`."""
        if self.spec:
            return self.spec.type
        match self.kind:
            case Quantity() | Clock():
                return "number"
            case Calendar():
                return "datetime"
            case Code() | Options():
                return "category"
        cells, stated = self.cells, self.stated
        worded = (self.present & self._words).any()
        if stated.sum() <= FEW_LEVELS and not worded:
            pair = labels.as_pair(labels.read_labels(cells, stated), cells.counts)
            if pair is not None and len(set(pair[stated])) == 2:
                return "boolean"
        if self._mostly(self.numbers.fits):
            strays = stated & ~self.numbers.fits
            coded = cells.matches(_CODE) & stated & ~cells.exact
            coded |= strays & cells.matches(_LETTERED_CODE)
            scale = (worded or strays.any()) and (stated & ~strays).sum() <= FEW_LEVELS
            return "category" if coded.any() or scale else "number"
        if self._mostly(self.dates.fits):
            return "datetime"
        counts = cells.counts[self.present]
        lengths = pc.utf8_length(cells.texts).to_numpy()[self.present]
        varied = 2 * len(counts) > counts.sum()
        return "text" if varied and lengths @ counts >= _TEXT_LENGTH * counts.sum() else "category"

    def read(self, habits: Habits) -> tuple[ColumnType, np.ndarray]:
        """The type, and each spelling's value."""
        type = self.type
        if type in NUMERIC:
            values = self._numbers(habits)
            if not self.spec and np.all((values == np.rint(values)) | np.isnan(values)):
                type = "integer"
            return type, values
        if type in TEMPORAL:
            moments = self._dates(habits)
            days = moments.astype("M8[D]").astype("M8[ns]")
            if not self.spec and np.array_equal(days, moments, equal_nan=True):
                type = "date"
            return type, days if type == "date" else moments
        values = self._pair() if type == "boolean" else self._labels(self.cells, self.present)
        if not self.spec and type != "text":
            self.kind = self._fixing_the_spelling(values)
        return type, values

    def labels(self) -> np.ndarray:
        """The cells as text, whatever their kind."""
        return labels.read_labels(self.written, self.present)

    def date_order(self, habits: Habits) -> str | None:
        proven = self.dates.orders()
        if self.reading.date_order or len(proven) == 1:
            return self.reading.date_order or proven.pop()
        # Nobody writes the month first with dots.
        return None if proven else "dmy" if self.dates.separator == "." else habits.date_order

    def _plain(self) -> Cells:
        cells, yes_or_no = self.written, bool(self.spec and self.spec.type == "boolean")
        match self.kind:
            case Quantity():
                return quantity.bare(cells, self._marks, self.kind)
            case Clock():
                return clock.as_minutes(cells, self.kind)
            case Calendar():
                return calendar.as_dates(cells, self.kind)
            case Options():
                return label_kinds.in_order(cells, self.present, self.kind)
            case Labels(spelled=spelled):
                return label_kinds.as_spelled(cells, spelled, yes_or_no=yes_or_no)
        declared = self.spec.public.categories if self.spec and yes_or_no else None
        return label_kinds.as_spelled(cells, declared or (), yes_or_no=True)

    def _labels(self, cells: Cells, present: np.ndarray) -> np.ndarray:
        return labels.read_labels(cells, present, as_written=isinstance(self.kind, Code))

    def _fixing_the_spelling(self, values: np.ndarray) -> AnyKind | None:
        """The kind under which later extracts, and private releases, are spelled as this one."""
        found = sorted({label for label in values if label is not None})
        if self.type == "boolean" and found != ["0", "1"]:
            return Labels(spelled=tuple(found))
        if any(label != labels.without_zero_decimals(label) for label in found):
            return self.kind or Code()
        return self.kind

    def _question_ticks(self, habits: Habits) -> None:
        """A person has to say what `1,3` is, unless the file's other numbers have commas too."""
        own = self.cells.counts[self.numbers.proofs[","] & self.stated].sum()
        pointed = habits.proofs["."] or (habits.usual_decimal == "." and own == habits.proofs[","])
        doubtful = own and pointed and not self.reading.decimal
        if not (doubtful and label_kinds.may_be_ticks(self.written, self.stated)):
            return
        cause = (
            f"{self._cells(self.numbers.proofs[','] & self.stated)} like 1,3, which may be two "
            "ticked options or a number with a decimal comma."
        )
        fix = (
            'For options, set `decimal: "."` when drafting, or declare a `category` with `kind: '
            '{name: options, separator: ","}`. For numbers, set `decimal: ","`.'
        )
        if not self.spec:
            raise InputError(cause, fix)
        self._note(f"{cause} It was read as a number.", fix)

    def _mostly(self, fits: np.ndarray) -> bool:
        """All but a tenth, or in a short column all but one."""
        counts = self.cells.counts
        total, fitting = counts[self.stated].sum(), counts[self.stated & fits].sum()
        return fitting > 0 and (fitting >= _MOSTLY * total or total - 1 == fitting > 2)

    def _numbers(self, habits: Habits) -> np.ndarray:
        self._question_ticks(habits)
        own = self.numbers.signs(self.stated)
        sign = self.reading.decimal or only(own) or (None if own else habits.decimal)
        doubtful = self.numbers.doubtful & self.stated
        count = self.cells.counts[doubtful].sum()
        if count and not (self.reading.decimal or habits.settle(sign, count, habits.usual_decimal)):
            raise InputError(
                f"{self._cells(doubtful)} like 1.234 or 1,234, where the sign may mark decimals "
                "or thousands.",
                'Set `decimal: "."` or `decimal: ","`.',
            )
        values = np.where(self.stated, self.numbers.values(sign or "."), np.nan)
        if self.type == "integer":
            values = self._whole(values)
        what = "whole number" if self.type == "integer" else "number"
        self._require_read(np.isnan(values), "time" if isinstance(self.kind, Clock) else what)
        return self._censored(values, self.kind) if isinstance(self.kind, Quantity) else values

    def _whole(self, values: np.ndarray) -> np.ndarray:
        """Round a few fractions, such as a later extract brings. Many mean a wrong type."""
        counts, fractions = self.cells.counts, np.abs(values - np.rint(values)) > 0
        few = 0 < counts[fractions].sum() <= _FEW_FRACTIONS * counts[self.stated].sum()
        if not few or self.numbers.doubtful[fractions].any():
            return np.where(fractions, np.nan, values)
        self._note(
            f"{self._cells(fractions)} with decimals, rounded to a whole number.",
            "To keep decimals, declare the type `number`.",
        )
        return np.rint(values) + 0.0

    def _censored(self, figures: np.ndarray, kind: Quantity) -> np.ndarray:
        if not self.spec:
            limits = quantity.limits_in(self._marks, figures, self.cells.counts)
            self.kind = kind = kind.model_copy(update={"limits": limits})
        values, unlisted = quantity.stand_ins(self._marks, figures, kind)
        if unlisted.any():
            self._note(
                f"{self._cells(unlisted)} with a limit that its kind does not list.",
                "Each was read as a listed limit that is true of it, or else as its figure. To "
                "keep such a limit, add it to `limits`.",
            )
        return values

    def _dates(self, habits: Habits) -> np.ndarray:
        dates, order = self.dates, self.date_order(habits)
        swappable = dates.open_order & (dates.parts["d"] != dates.parts["m"]) & self.stated
        count, usual = self.cells.counts[swappable].sum(), "dmy" if dates.separator == "." else None
        if count and not (self.reading.date_order or habits.settle(order, count, usual)):
            raise InputError(
                f"{self._cells(swappable)} like 03/04/2024, where the day or the month may come "
                "first.",
                "Set `date_order: dmy` or `date_order: mdy`.",
            )
        last_year = self.reading.last_year or date.today().year
        moments = dates.values(order or "dmy", last_year)
        moments[~self.stated] = np.datetime64("NaT")
        short = dates.short_year & ~np.isnat(moments)
        if short.any() and not self.reading.last_year:
            cause = f"{self._cells(short)} with a two-digit year"
            fix = "Set `last_year` to the latest year that can occur."
            if moments[short].min() < np.datetime64(f"{last_year - _RECENT_YEARS}"):
                raise InputError(f"{cause}, whose century is unclear.", fix)
            self._note(f"{cause}, read as {last_year} or before.", fix)
        for word, spellings in mixed.open_ends(dates).items():
            if (spellings := spellings & self.stated & np.isnat(moments)).any():
                self._refuse_or_note(
                    f"{self._cells(spellings)} with {word}, which stands for no date.",
                    f'To release it as it is, add `forms: ["#", "{word}"]` to the column. To read '
                    "it as a missing value, list it under `missing` as the file spells it.",
                )
        self._require_read(np.isnat(moments), "possible date")
        return moments

    def _pair(self) -> np.ndarray:
        present = self.present & ~self._dashes
        pair = labels.as_pair(self._labels(self.cells, present), self.cells.counts)
        if pair is not None:
            return pair
        written = self._labels(self.cells, self.present)
        if (count := len(set(written[self.present]))) > 2:
            raise InputError(
                f"Column `{self.name}` is declared boolean, but has {count:,} different values.",
                "Declare it as `category`, or list the words for no value under `missing`.",
            )
        return written

    def _require_read(self, unread: np.ndarray, what: str) -> None:
        self._note_vague(self.present & ~self.stated)
        if (strays := unread & self.stated).any():
            first = strays[self.cells.codes].argmax() + 1
            self._refuse_or_note(
                f"{self._cells(strays)} with no {what}, first in data row {first:,}.",
                "Correct the data, list such cells under `missing` or set `unreadable: gap` to "
                "read them as missing values, or declare another type, kind or `forms`.",
            )

    def _note_vague(self, vague: np.ndarray) -> None:
        if vague.any():
            words = "a dash or a word like `unknown`"
            self._note(f"{self._cells(vague)} with {words}, read as missing.")

    def _refuse_or_note(self, cause: str, fix: str) -> None:
        if self.reading.unreadable == "refuse":
            raise InputError(cause, fix)
        self._note(cause, "Such cells were read as missing values.")

    def _note(self, cause: str, fix: str = "") -> None:
        self.notes.append(Problem(cause=cause, fix=fix))

    def _cells(self, spellings: np.ndarray) -> str:
        return f"Column `{self.name}` has {counted(self.cells.counts[spellings].sum(), 'cell')}"


def habits_of(columns: Sequence[RawColumn], delimiter: str) -> Habits:
    columns = [plain for column in columns for plain in column.plain_columns]
    numeric = [column for column in columns if column.type in NUMERIC]
    proofs: Counter[str] = Counter()
    for column in (*numeric, *(column for column in columns if column.type in TEMPORAL)):
        found = column.numbers.proofs if column.type in NUMERIC else column.dates.proofs
        for reading, proof in found.items():
            proofs[reading] += int(column.cells.counts[proof & column.stated].sum())
    # Without semicolons a point marks decimals. A comma marks thousands only between commas.
    commas = any((c.numbers.doubtful & c.cells.matches(".*,.*")).any() for c in numeric)
    usual = "." if delimiter == "," or (delimiter != ";" and not commas) else None
    signs, orders = ({way for way in ways if proofs[way]} for ways in (".,", ("dmy", "mdy")))
    return Habits(only(signs) if signs else usual, only(orders), proofs, usual)


def only(found: set[str]) -> str | None:
    return next(iter(found)) if len(found) == 1 else None
