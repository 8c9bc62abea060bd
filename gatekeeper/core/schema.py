"""What a table's columns are.

Every layer passes tables as pandas frames in one form, with a default index:

| Type | dtype | A missing value is |
|---|---|---|
| integer, number | float64 | NaN |
| category, boolean, text | object, holding the source's labels as `str` | None |
| date, datetime | datetime64[ns] | NaT |
"""

from typing import Literal

from gatekeeper.core.analysis import Analysis
from gatekeeper.core.forms import Form, part_names
from gatekeeper.core.frozen import Frozen
from gatekeeper.core.kinds import Clock, Code, Kind, Options, Quantity

ColumnType = Literal["integer", "number", "category", "boolean", "date", "datetime", "text"]
LABEL_TYPES = ("category", "boolean", "text")
Role = Literal["patient_id", "identifier", "quasi", "sensitive", "other", "drop"]
Period = Literal["year", "month", "day"]
TaskKind = Literal["binary", "multiclass", "numeric"]

RELEASED_ROLES: tuple[Role, ...] = ("quasi", "sensitive", "other")
POOLED = "Other (rare)"  # the label that stands for all that few patients have


class Domain(Frozen):
    """The values that a column may take. Dates are bounded in seconds since 1970."""

    low: float | None = None
    high: float | None = None
    categories: tuple[str, ...] | None = None
    decimals: int | None = None
    codes: tuple[float, ...] = ()  # unused; stored requests have the key


class Summary(Frozen):
    """What a column says of a patient's history in a linked table."""

    table: str
    measure: str
    column: str | None = None
    kind: str | None = None  # only the rows of this kind, such as one laboratory test


class Column(Frozen):
    name: str
    type: ColumnType
    role: Role = "other"
    # Only what a person declared to be public knowledge. The DP models may use it for free.
    public: Domain = Domain()
    kind: Kind | None = None
    period: Period | None = None  # of a coarsened date, which is always the start of one
    forms: tuple[Form, ...] = ()  # of the mixed column whose first number this is
    summary: Summary | None = None  # set for a column that is attacked but not released
    says_what: bool = False  # its label gives the row's other cells their meaning, as a test's does

    @property
    def is_categorical(self) -> bool:
        return self.type in LABEL_TYPES

    @property
    def is_temporal(self) -> bool:
        return self.type in ("date", "datetime")

    @property
    def written_type(self) -> ColumnType:
        """The type in the released file: text, where the kind spells the cells."""
        kind = self.kind
        marked = isinstance(kind, Quantity) and (kind.limits or kind.prefix or kind.suffix)
        return "text" if marked or isinstance(kind, Clock | Code | Options) else self.type

    @property
    def unit(self) -> str | None:
        kind = self.kind
        return (kind.suffix or kind.prefix).strip() or None if isinstance(kind, Quantity) else None

    @property
    def written_note(self) -> str:
        """For a codebook. It names no limit or code, since the file may not show every one."""
        if self.forms:
            patterns = ", ".join(f"`{form.label}`" for form in self.forms if form.size)
            return f"A word or code, or one of these forms, with # for a value: {patterns}."
        match self.kind:
            case Quantity() as kind:
                notes = {
                    "Numbers, with the unit in the cell.": self.unit,
                    "A value beyond a limit is written as that limit, with a sign.": kind.limits,
                }
                return " ".join(note for note, applies in notes.items() if applies)
            case Clock(format=format):
                return f"A time of day or a duration, written like {format}."
            case Options(separator=separator):
                return f"Ticked options, separated by `{separator.strip()}`."
        return ""


class Schema(Frozen):
    """The released columns, in the source's order. It says nothing about any row."""

    columns: tuple[Column, ...]
    target: str | None = None
    task: TaskKind | None = None  # of the target
    analyses: tuple[Analysis, ...] = ()

    @property
    def outcomes(self) -> list[str]:
        """The columns to be predicted or explained. An event comes before its time."""
        declared = [name for analysis in self.analyses for name in reversed(analysis.outcomes)]
        return list(dict.fromkeys([self.target, *declared] if self.target else declared))

    @property
    def focus(self) -> str:
        """For a method that is built around one column: the first outcome, or the last column."""
        return next(iter(self.outcomes), self.names[-1])

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def mixed(self) -> list[Column]:
        """The mixed columns that have all their parts here."""
        formed = [column for column in self.columns if column.forms]
        return [c for c in formed if set(part_names(c.name, c.forms)).issubset(self.names)]

    @property
    def written_names(self) -> list[str]:
        """The columns of a file, which has a mixed column's parts as one."""
        parts = {part for c in self.mixed for part in part_names(c.name, c.forms) if part != c.name}
        return [name for name in self.names if name not in parts]

    def column(self, name: str) -> Column:
        return self.columns[self.names.index(name)]

    def with_role(self, role: Role) -> list[str]:
        return [column.name for column in self.columns if column.role == role]
