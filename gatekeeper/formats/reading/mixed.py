"""Reading a mixed column into its parts, each by the reader of plain columns."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa

from gatekeeper.core.forms import PLAIN, Form, form_column, number_columns
from gatekeeper.core.kinds import Calendar, Clock, Code, Options
from gatekeeper.core.request import ColumnSpec, DateOrder, Reading
from gatekeeper.core.schema import Column, ColumnType
from gatekeeper.formats.column_names import Hint, hints
from gatekeeper.formats.dialect import Dialect
from gatekeeper.formats.kinds import mixed
from gatekeeper.formats.kinds.labels import folded
from gatekeeper.formats.reading.cells import Cells, piece
from gatekeeper.formats.reading.columns import TEMPORAL, Habits, RawColumn, habits_of

_NO_MEASUREMENT: tuple[Hint, ...] = (
    "patient_id", "serial", "code", "clinical_code", "postcode", "contact", "address",
)  # fmt: skip
_ORDERS: dict[str, DateOrder] = {"%d": "dmy", "%m": "mdy"}


def open_column(name: str, cells: Cells, reading: Reading, spec: ColumnSpec | None) -> RawColumn:
    """Return the reader of a column, which is mixed if it is declared so or seems so."""
    if spec and spec.cell_forms:
        return MixedColumn(name, cells, reading, spec)
    column = RawColumn(name, cells, reading, spec)
    if spec is None and (found := suggested_spec(column)):
        return MixedColumn(name, cells, reading, found, declared=False)
    return column


def suggested_spec(column: RawColumn) -> ColumnSpec | None:
    """Return the type and forms that a column's cells suggest, if they are mixed."""
    cells, kind = column.written, column.kind
    # As a missing value, the usual short form of "not detected" would lose every negative result.
    stated = column.stated | (column.present & cells.matches(r"ND|N\.D\."))
    numeric = column.numbers.fits & ~cells.matches(r"(19|20)\d\d(0\d|1[0-2])(00|99)?")
    if not (stated & ~numeric).any() or isinstance(kind, Clock | Calendar | Code):
        return None
    if column.type not in ("category", "text") and column.reading.unreadable == "gap":
        return None
    if forms := mixed.date_forms(cells, stated):
        return ColumnSpec(type="datetime", forms=forms)
    coded = hints(column.name, *_NO_MEASUREMENT) and not hints(column.name, "measure")
    if coded or column.type in TEMPORAL:
        return None
    plain = column.numbers.fits & cells.matches(r"[-−+\d.,'’ eE]*[^+]")
    forms = mixed.number_forms(cells, stated, plain)
    # `38+2` looks like two ticked options, but those are not listed from the highest down.
    if isinstance(kind, Options) and not (forms and _descends(cells, forms[0])):
        return None
    return ColumnSpec(type="number", forms=forms) if forms else None


def _descends(cells: Cells, form: Form) -> bool:
    if form.size != 2:
        return False
    fits, numbers = mixed.numbers_in(cells, form)
    first, second = (pd.to_numeric(number.listed(fits), errors="coerce") for number in numbers)
    return bool(np.mean(first > second) > 0.95)


class MixedColumn(RawColumn):
    def __init__(
        self, name: str, cells: Cells, reading: Reading, spec: ColumnSpec, declared: bool = True
    ) -> None:
        super().__init__(name, cells, reading, spec)
        self.forms, self._declared = spec.cell_forms, declared
        self._words_read = self._listed_words()
        self._names = number_columns(name, self.forms)
        self._readers: dict[str, tuple[np.ndarray, list[RawColumn]]] = {}
        specs, free = spec.parts(name), self.stated & pd.isna(self._words_read)
        # The plain form comes last, since `2019-03-00` has the shape of a date too.
        for form in sorted(self._names, key=lambda form: form.pattern == PLAIN):
            if form.pattern in self._readers:
                continue
            if form.pattern == PLAIN:
                readable = self.dates.fits if spec.type in TEMPORAL else self.numbers.fits
                # `codes` alone make no other cell a word.
                fits = readable | (not spec.forms)
                numbers = [cells]
            else:
                fits, numbers = mixed.numbers_in(cells, form)
            fits, free = fits & free, free & ~fits
            readers = [
                RawColumn(name, mixed.only(number, fits), reading, specs[part])
                for part, number in zip(self._names[form], numbers, strict=True)
            ]
            self._readers[form.pattern] = fits, readers

    @property
    def plain_columns(self) -> list[RawColumn]:
        return [reader for _, readers in self._readers.values() for reader in readers]

    def read(self, habits: Habits) -> tuple[ColumnType, np.ndarray]:
        """Fill `parts`. The values are the whole cells: numbers if all are, and otherwise text."""
        read = {
            pattern: [reader.read(habits)[1] for reader in readers]
            for pattern, (_, readers) in self._readers.items()
        }
        self.notes += (note for reader in self.plain_columns for note in reader.notes)
        self._note_vague(self.present & ~self.stated & pd.isna(self._words_read))
        labels, written = self._words_read.copy(), self.labels()
        free, numbers = self.stated & pd.isna(labels), {}
        for form, names in self._names.items():
            values = read[form.pattern]
            own = self._readers[form.pattern][0] & free
            if form.low is not None:
                own &= values[0] >= form.low
            if form.below is not None:
                own &= values[0] < form.below
            labels[own & pd.notna(values).all(axis=0)], free = form.label, free & ~own
            missing = np.array("NaT" if self.type in TEMPORAL else np.nan, values[0].dtype)
            for name, each in zip(names, values, strict=True):
                numbers[name] = np.where(labels == form.label, each, missing)
        labels[free] = written[free]
        if (odd := free & self.written.matches(r"[-−]?\d.*[^+]")).any():
            cause = f"{self._cells(odd)} in none of its forms, read as words."
            self._note(cause, "To read them, add their pattern to `forms`.")
        self.parts = {form_column(self.name): labels, **numbers}
        whole = as_one_number(self.name, self.forms, self.parts)
        type = self.type if self._declared else _narrowest(np.concatenate(list(numbers.values())))
        return type, written if whole is None else whole

    def _listed_words(self) -> np.ndarray:
        """For each spelling, the listed word that it means, or None."""
        found = np.full(len(self.written.texts), None, object)
        words = {folded(form.pattern): form.pattern for form in self.forms if not form.size}
        if not words:
            return found
        worded = self.present & ~self.numbers.fits & ~self.written.matches(r"[\d/.,: -]{2,}")
        found[worded] = [words.get(folded(text)) for text in self.written.listed(worded)]
        ends = mixed.open_ends(self.dates) if self.type in TEMPORAL else {}
        for word in words.values():
            same = self.written.among([word]) | ends.get(word, False)
            with suppress(ValueError):
                same |= self.numbers.values(self.reading.decimal or ".") == float(word)
            found[same & self.present] = word
        return found


def as_one_number(
    name: str, forms: tuple[Form, ...], parts: dict[str, np.ndarray]
) -> np.ndarray | None:
    """Join the parts into one column of numbers, or return None if some cell is no number."""
    labels, names = pd.Series(parts[form_column(name)]), number_columns(name, forms)
    plain = {form.label: part for form, (part, *_) in names.items() if form.pattern == PLAIN}
    words = [label for label in labels.dropna().unique() if label not in plain]
    codes = dict(zip(words, pd.to_numeric(words, errors="coerce"), strict=True))
    if parts[name].dtype.kind != "f" or not np.isfinite(list(codes.values())).all():
        return None
    whole: np.ndarray = labels.map(codes).to_numpy(float)
    for label, part in plain.items():
        whole = np.where(labels == label, parts[part], whole)
    return whole


def split_written(texts: pa.Array, column: Column, dialect: Dialect) -> dict[str, np.ndarray]:
    """Return the parts of a mixed column that gatekeeper wrote in this dialect."""
    cells = Cells.join([piece(texts)])
    reading = Reading(
        decimal="," if dialect.decimal == "," else ".",
        date_order=_ORDERS.get(dialect.date_format[:2], "ymd"),
        not_missing=tuple(cells.listed(cells.matches(r"\D+"))),
    )
    spec = ColumnSpec(type=column.type, kind=column.kind, forms=column.forms)
    reader = MixedColumn(column.name, cells, reading, spec)
    reader.read(habits_of([], ""))
    return {name: values[cells.codes] for name, values in reader.parts.items()}


def _narrowest(values: np.ndarray) -> ColumnType:
    values = values[pd.notna(values)]
    if values.dtype.kind == "M":
        return "date" if (values == values.astype("M8[D]")).all() else "datetime"
    return "number" if (values % 1).any() else "integer"
