"""A request: which table, what its columns are, and whom it is for."""

from datetime import UTC, datetime
from typing import Annotated, Literal, Self, get_args

from pydantic import (
    BeforeValidator,
    Field,
    StringConstraints,
    ValidationInfo,
    field_validator,
    model_validator,
)

from gatekeeper.core.analysis import MOST_ANALYSES, Analysis, with_analyses_read
from gatekeeper.core.clinical_rules import ClinicalRule, Text, as_text, on_released
from gatekeeper.core.forms import PERIODS, PLAIN, Form, form_column, number_columns
from gatekeeper.core.frozen import Frozen
from gatekeeper.core.history_rules import HistoryRule
from gatekeeper.core.kinds import Calendar, Clock, Kind, Quantity
from gatekeeper.core.schema import Column, ColumnType, Domain, Period, Role

NOT_STATED = "Not stated"  # what a draft says until a person fills in its terms

Language = Literal["en", "de"]
Effort = Literal["quick", "standard", "full"]
DateOrder = Literal["dmy", "mdy", "ymd"]
Statement = Annotated[Text, StringConstraints(strip_whitespace=True, min_length=1, max_length=4000)]

# It becomes part of a file's name.
TableName = Annotated[Text, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,49}$")]
MAIN_TABLE = "main"


class Database(Frozen):
    # The URL holds a password, so a request only names the variable that holds the URL.
    url_env: str = Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")
    query: str = Field(min_length=1)


class Reading(Frozen):
    """Settings for what a file leaves ambiguous. `init` writes down those that it works out."""

    sheet: Text | None = None
    encoding: str | None = None  # UTF-8 if unset
    delimiter: str | None = Field(default=None, min_length=1, max_length=1)
    header_row: int | None = Field(default=None, ge=1)  # counted from 1, empty rows included
    decimal: Literal[".", ","] | None = None
    date_order: DateOrder | None = None
    # A two-digit year is read as the latest year with those digits that is not after this one.
    last_year: int | None = Field(default=None, ge=1900, le=2200)
    missing: tuple[Text, ...] = ()  # further spellings of a missing value
    not_missing: tuple[Text, ...] = ()  # usual spellings of a missing value that are labels here
    duplicate_headers: Literal["refuse", "number"] = "refuse"
    unreadable: Literal["refuse", "gap"] = "refuse"  # a cell that does not fit its column's type


class Source(Reading):
    path: Text | None = None  # relative to the request file
    database: Database | None = None

    @model_validator(mode="after")
    def _is_one_place(self) -> Self:
        if self.path is not None and self.database is not None:
            raise ValueError("name either `path` or `database`, not both")
        return self


class Coarsening(Frozen):
    """How to make a column less precise before any model sees it."""

    to: Period | None = None  # dates
    prefix: int | None = Field(default=None, ge=1)  # codes: keep so many leading characters
    step: float | None = Field(default=None, gt=0)  # numbers: round down to a multiple

    @model_validator(mode="after")
    def _is_one_way(self) -> Self:
        if sum(way is not None for way in (self.to, self.prefix, self.step)) != 1:
            raise ValueError("give exactly one of `to`, `prefix` and `step`")
        return self

    def __str__(self) -> str:
        if self.prefix:
            return f"first {self.prefix} characters"
        return self.to or f"steps of {self.step:g}"


class ColumnSpec(Frozen):
    type: ColumnType
    role: Role = "other"
    coarsen: Coarsening | None = None
    public: Domain = Domain()  # what is known without the data; the DP models use it for free
    missing: tuple[Text, ...] = ()  # further spellings of a missing value, such as 999
    kind: Kind | None = None
    forms: tuple[Form, ...] = Field(default=(), max_length=40)  # those of a mixed column's cells

    @property
    def cell_forms(self) -> tuple[Form, ...]:
        """The forms, with each of a quantity's `codes` as a word."""
        codes = self.kind.codes if isinstance(self.kind, Quantity) else ()
        words = (Form(pattern=f"{code:.15g}") for code in codes)
        return (*(self.forms or [Form(pattern=PLAIN)]), *words) if codes else self.forms

    def parts(self, name: str) -> dict[str, "ColumnSpec"]:
        """Return the plain columns that hold this one. The first number has its kind."""
        if not self.cell_forms:
            return {name: self}
        parts = {form_column(name): ColumnSpec(type="category", role=self.role)}
        for form, names in number_columns(name, self.cell_forms).items():
            changes: dict[str, object] = {"forms": (), "missing": ()}
            if period := PERIODS.get(form.pattern):
                asked = self.coarsen.to if self.coarsen else None
                coarser = min(period, asked or period, key=get_args(Period).index)
                changes |= {"type": "date", "coarsen": Coarsening(to=coarser)}
            for part in names:
                plain = {} if part == name else {"kind": None, "public": Domain()}
                parts[part] = self.model_copy(update=changes | plain)
        return parts

    def as_columns(self, name: str) -> list[Column]:
        """Return the parts as the schema holds them."""
        columns = (spec.as_column(part) for part, spec in self.parts(name).items())
        forms = {"forms": self.cell_forms}
        return [c.model_copy(update=forms) if c.name == name else c for c in columns]

    def as_column(self, name: str) -> Column:
        """Return a plain column. A coarsened one keeps to its steps or periods in the file too."""
        kind, way = self.kind, self.coarsen
        if way and way.step and self.type in Quantity.types:
            stepped = kind if isinstance(kind, Quantity | Clock) else Quantity()
            kind = stepped.model_copy(update={"step": way.step})
        period = way.to if way else None
        return Column(
            name=name, type=self.type, role=self.role, public=self.public, kind=kind, period=period
        )

    @model_validator(mode="after")
    def _kind_suits_type(self) -> Self:
        if self.kind and self.type not in self.kind.types:
            types = " or ".join(self.kind.types)
            raise ValueError(f"the kind {self.kind.name} needs the type {types}: change either")
        return self

    @model_validator(mode="after")
    def _forms_suit_type(self) -> Self:
        dated, numbered = self.type in Calendar.types, [form for form in self.forms if form.size]
        if self.forms and not (numbered and (dated or self.type in Quantity.types)):
            raise ValueError("`forms` need a type of numbers or dates, and a pattern such as `#`")
        if any(
            f.label not in (PLAIN, *PERIODS) if dated else f.pattern in PERIODS for f in numbered
        ):
            raise ValueError(
                "a date's forms are `#`, `YYYY-MM` and `YYYY`, and a number's have `#`"
            )
        if len({form.label for form in self.forms}) < len(self.forms):
            raise ValueError("`forms` lists one form twice")
        return self

    @field_validator("public", mode="before")
    @classmethod
    def _as_people_write_it(cls, domain: object) -> object:
        if not isinstance(domain, dict):
            return domain
        domain = dict(domain)
        for side in ("low", "high"):
            if isinstance(bound := domain.get(side), str) and bound[4:5] == "-":
                domain[side] = datetime.fromisoformat(bound).replace(tzinfo=UTC).timestamp()
        if isinstance(domain.get("categories"), list):
            domain["categories"] = [as_text(label) for label in domain["categories"]]
        return domain


class OptOut(Frozen):
    """A list of patient ids to leave out: one a line, or a table with them in `column`."""

    path: Text
    column: Text | None = None  # by default the one named like the patient id
    sheet: Text | None = None
    encoding: str | None = None


class Output(Frozen):
    format: Literal["csv", "xlsx", "parquet"] = "csv"
    # `source` spells a CSV as the data was: delimiter, decimal sign, dates and encoding.
    dialect: Literal["standard", "source"] = "standard"
    rows: int | None = Field(default=None, gt=0, le=5_000_000)


class Link(Frozen):
    """How a child table's rows name their patient, or their row of another table."""

    column: Text | tuple[Text, ...]  # several for a composite key
    to: Text = MAIN_TABLE
    key: Text | tuple[Text, ...] | None = None  # what the other table calls them, if it differs
    orphans: Literal["refuse", "drop"] = "refuse"  # rows that name nobody

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,) if isinstance(self.column, str) else self.column

    @property
    def keys(self) -> tuple[str, ...]:
        return (self.key,) if isinstance(self.key, str) else self.key or self.columns


class Timing(Frozen):
    """How a table's rows lie in time. Each list is worked out from the data if unset."""

    time: Text | None = None
    constant: tuple[Text, ...] | None = None  # the same in all rows of a patient, or of a stay
    after: tuple[Text, ...] | None = None  # columns that no time precedes, such as the birth
    until: tuple[Text, ...] | None = None  # columns that no time exceeds, such as the death
    kind_column: Text | None = None  # the label that says what a row is, such as a test's name
    history_rules: tuple[HistoryRule, ...] = ()


class Hierarchy(Source):
    """Where a code's parent is found: in a table of codes and parents, or in the code itself."""

    separator: str | None = Field(default=None, min_length=1)  # between the steps of a path
    prefix: bool = False  # the parent is the code without its last character

    @model_validator(mode="after")
    def _is_one_way(self) -> Self:
        if sum(map(bool, (self.path or self.database, self.separator, self.prefix))) != 1:
            raise ValueError("give exactly one of `path`, `database`, `separator` and `prefix`")
        return self


class ChildTable(Timing):
    data: Source
    link: Link
    columns: dict[str, ColumnSpec]
    rules: tuple[ClinicalRule, ...] = ()
    hierarchies: dict[str, Hierarchy] = {}  # by column

    @field_validator("rules")
    @classmethod
    def _follow_their_columns(
        cls, rules: tuple[ClinicalRule, ...], info: ValidationInfo
    ) -> tuple[ClinicalRule, ...]:
        return on_released(rules, info.data.get("columns", {}))


class Omop(Frozen):
    """Says that the tables are those of an OMOP CDM, and that the release is to be one too."""

    version: Annotated[Literal["5.3", "5.4"], BeforeValidator(as_text)]
    concept: Source | None = None  # the vocabulary's tables
    concept_ancestor: Source | None = None
    left_out: tuple[Text, ...] = ()  # the source's other tables, only to be named


class Request(Timing):
    version: Literal[1] = 1
    data: Source
    columns: dict[str, ColumnSpec]
    target: Text | None = None
    analyses: tuple[Analysis, ...] = Field(default=(), max_length=MOST_ANALYSES)
    # Says that a column which looks like a patient id is none, and each row is another patient.
    one_row_per_patient: bool = False
    opt_out: OptOut | None = None
    rules: tuple[ClinicalRule, ...] = ()
    policy: str = "controlled-research"  # a shipped policy's name, or a file
    purpose: Statement
    recipient: Statement
    legal_basis: Statement
    ethics_reference: Statement
    conditions: tuple[Statement, ...] = ()
    simulated: bool = False
    language: Language = "en"
    output: Output = Output()
    tables: dict[TableName, ChildTable] = {}
    omop: Omop | None = None

    @property
    def is_linked(self) -> bool:
        """Whether patients are released with their histories."""
        return bool(self.time or self.tables or self.history_rules or self.omop)

    @model_validator(mode="before")
    @classmethod
    def _with_one_target(cls, request: object) -> object:
        return with_analyses_read(request)

    @field_validator("rules")
    @classmethod
    def _follow_their_columns(
        cls, rules: tuple[ClinicalRule, ...], info: ValidationInfo
    ) -> tuple[ClinicalRule, ...]:
        return on_released(rules, info.data.get("columns", {}))

    @property
    def whole_columns(self) -> set[str]:
        """The columns that are used as one variable: the target, the time and the analyses'."""
        used = {name for analysis in self.analyses for name in analysis.columns}
        return used | set(filter(None, (self.target, self.time)))

    @property
    def patient_id(self) -> str | None:
        return next((name for name, c in self.columns.items() if c.role == "patient_id"), None)
