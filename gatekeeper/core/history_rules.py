"""History rules: what has to hold along a history and across tables.

A rule belongs to one table, and speaks of the rows of one owner: a patient, or a stay. It names a
column of another table as `table.column`. A missing value breaks no rule, unless the rule says so.
"""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from gatekeeper.core.clinical_rules import RuleForm, Text
from gatekeeper.core.frozen import Frozen

REFERENCES = ("after", "until", "when", "to", "since")  # the keys that name another table's column
MONTHS = ((28, 31), (89, 92), (181, 184), (365, 366))  # the days in 1, 3, 6 and 12 of them
Labels = Annotated[tuple[Text, ...], Field(min_length=1)]


class _Rule(Frozen):
    kind: str
    nearly: bool = False  # a few real rows break it; the released rows keep it all the same

    @property
    def names(self) -> tuple[str, ...]:
        """The columns that it names in its own table."""
        named = (getattr(self, key, None) for key in ("column", "previous", "of", "given"))
        return (*filter(None, named), *getattr(self, "columns", ()))

    @property
    def references(self) -> tuple[str, ...]:
        """The columns that it names in other tables."""
        named = (getattr(self, key, None) for key in REFERENCES)
        return tuple(filter(None, named))

    @property
    def form(self) -> RuleForm:
        """The rule without its values, from which a report words it."""
        return RuleForm(kind=self._wording, names=(*self.names, *self.references))

    @property
    def _wording(self) -> str:
        return self.kind


class Step(_Rule):
    """`column` minus the row before's `previous` lies between `least` and `most`.

    `previous` is by default the same column. Dates are counted in days.
    """

    kind: Literal["step"] = "step"
    column: Text
    previous: Text | None = None
    least: float | None = None
    most: float | None = None

    @model_validator(mode="after")
    def _is_bounded(self) -> Self:
        if self.least is None and self.most is None:
            raise ValueError("a step needs `least`, `most` or both")
        if self.least is not None and self.most is not None and self.least > self.most:
            raise ValueError("`least` is above `most`")
        return self

    @property
    def _wording(self) -> str:
        if self.least == self.most:
            return "steady" if not self.previous else "step" if self.least else "abuts"
        if (self.least, self.most) in MONTHS and not self.previous:
            return "steady"
        if self.most is None and self.least is not None and self.least >= 0:
            return "no_overlap" if self.previous else "never_falls"
        falls = self.least is None and self.most == 0 and not self.previous
        return "never_rises" if falls else "step"


class FollowsTime(_Rule):
    """`column` grows by one for each `unit` of the table's time, as an age does."""

    kind: Literal["follows_time"] = "follows_time"
    column: Text
    unit: float = Field(default=1, gt=0)  # in days, where the time is a date
    precision: float = Field(default=1, gt=0)  # the step between two values of `column`
    since: Text | None = None  # when it began, such as the birth
    first: float = 0  # its value then, such as 1 for a study day


class Running(_Rule):
    """`column` is the sum of `of` so far, or the gap from the row before's `of` to the time."""

    kind: Literal["running"] = "running"
    how: Literal["sum", "gap"]
    column: Text
    of: Text

    @property
    def _wording(self) -> str:
        return f"running_{self.how}"


class Ends(_Rule):
    """A row whose `given` is one of `values` is its owner's last, and its only one of that sort."""

    kind: Literal["ends"] = "ends"
    given: Text
    values: Labels


class Bound(_Rule):
    """`column` is not before `after`, and not beyond `until`.

    Of a table that is no ancestor, the patient's earliest and latest value count: in all rows, or
    in those whose `when` is one of `among`.
    """

    kind: Literal["bound"] = "bound"
    column: Text
    after: Text | None = None
    until: Text | None = None
    when: Text | None = None
    among: tuple[Text, ...] = ()

    @model_validator(mode="after")
    def _is_bounded(self) -> Self:
        if not (self.after or self.until):
            raise ValueError("a bound needs `after`, `until` or both")
        if bool(self.when) != bool(self.among):
            raise ValueError("give both `when` and `among`, or neither")
        return self

    @property
    def _wording(self) -> str:
        return ("after" if self.after else "until") + "_event" * bool(self.when)


class OnlyFor(_Rule):
    """`given` is one of `values` only where an ancestor's `when` is one of `among`.

    Without `among`, `when` has to have a value. With `always`, each such ancestor has such a row.
    """

    kind: Literal["only_for"] = "only_for"
    given: Text
    values: Labels
    when: Text
    among: tuple[Text, ...] = ()
    always: bool = False

    @property
    def _wording(self) -> str:
        return "exactly_for" if self.always else "only_for"


class Agrees(_Rule):
    """`column` equals an ancestor's `to`: in one `row`, or where `given` is one of `values`.

    There, `to` has to have a value. With `only`, it equals `to` in no other row.
    """

    kind: Literal["agrees"] = "agrees"
    column: Text
    to: Text
    row: Literal["first", "last"] | None = None
    given: Text | None = None
    values: tuple[Text, ...] = ()
    only: bool = False

    @model_validator(mode="after")
    def _names_its_rows(self) -> Self:
        if bool(self.row) == bool(self.given) or bool(self.given) != bool(self.values):
            raise ValueError("give either `row`, or `given` with `values`")
        if self.only and self.row:
            raise ValueError("`only` goes with `given`")
        return self

    @property
    def _wording(self) -> str:
        return self.row or self.kind


class Total(_Rule):
    """An ancestor's `to` is the number of its rows here, or a figure of their `column`.

    With `always`, it is missing only where there is no figure.
    """

    kind: Literal["total"] = "total"
    how: Literal["count", "sum", "mean", "min", "max"]
    column: Text | None = None
    to: Text
    tolerance: float = Field(default=0, ge=0)
    always: bool = False

    @model_validator(mode="after")
    def _has_its_column(self) -> Self:
        if (self.how == "count") == bool(self.column):
            raise ValueError("a count takes no `column`, and every other total needs one")
        return self

    @property
    def _wording(self) -> str:
        return self.how


class NotEmpty(_Rule):
    """Every owner has a row."""

    kind: Literal["not_empty"] = "not_empty"


class Once(_Rule):
    """No two rows of an owner agree in `columns`. Without any, an owner has at most one row."""

    kind: Literal["once"] = "once"
    columns: tuple[Text, ...] = ()

    @property
    def _wording(self) -> str:
        return self.kind if self.columns else "single"


class Numbered(_Rule):
    """`column` numbers an owner's rows from `first`, and skips no number."""

    kind: Literal["numbered"] = "numbered"
    column: Text
    first: int = 1


_WithinTable = Step | FollowsTime | Running | Ends | Once | Numbered
_AcrossTables = Bound | OnlyFor | Agrees | Total | NotEmpty
HistoryRule = Annotated[_WithinTable | _AcrossTables, Field(discriminator="kind")]
