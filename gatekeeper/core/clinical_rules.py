"""Clinical rules: what has to hold on every released row. A missing value breaks only `present`."""

import ast
import re
from collections.abc import Iterable, Mapping
from datetime import date
from typing import Annotated, Literal, Protocol, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from gatekeeper.core.frozen import Frozen


def as_text(value: object) -> object:
    """YAML reads `1` and `true` as a number and a flag, even where a label or name is meant."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float) else value


Text = Annotated[str, BeforeValidator(as_text)]

_ARITHMETIC = (
    *(ast.Expression, ast.BinOp, ast.UnaryOp, ast.Name, ast.Load, ast.Constant),
    *(ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow, ast.USub),
)


class _Rule(Frozen):
    # True if the rule is known without looking at the data. Only then may it shape a DP candidate.
    public: bool = False
    nearly: bool = False  # a few real rows break it; the released rows keep it all the same


class Range(_Rule):
    """`column`, or `column` + `times` × `plus`, lies within the bounds. Dates count in days."""

    kind: Literal["range"] = "range"
    column: Text
    low: float | date | None = None
    high: float | date | None = None
    plus: Text | None = None  # such as the follow-up, which ends when the study closes
    times: float = Field(default=1, gt=0)

    @property
    def names(self) -> tuple[str, ...]:
        return (self.column,) if self.plus is None else (self.column, self.plus)

    @model_validator(mode="after")
    def _has_room(self) -> Self:
        low, high = self.low, self.high
        if low is None and high is None:
            raise ValueError("a range needs `low`, `high` or both")
        if isinstance(low, date) and isinstance(high, date) and low > high:
            raise ValueError("`low` is after `high`")
        if isinstance(low, float) and isinstance(high, float) and low > high:
            raise ValueError("`low` is above `high`")
        return self


class Order(_Rule):
    """`first` ≤ `second`."""

    kind: Literal["order"] = "order"
    first: Text
    second: Text

    @property
    def names(self) -> tuple[str, ...]:
        return (self.first, self.second)


class Derived(_Rule):
    """`column` is arithmetic over other columns, with dates counted in days.

    A column's name can be anything, so the formula uses short names that `inputs` binds.
    """

    kind: Literal["derived"] = "derived"
    column: Text
    formula: str = Field(max_length=200)
    inputs: dict[str, Text] = Field(min_length=1)
    tolerance: float = Field(default=0, ge=0)  # for shares that were each rounded on their own
    # With these, it holds only in the rows where `given` is one of `values`.
    given: Text | None = None
    values: tuple[Text, ...] = ()

    @property
    def operands(self) -> tuple[str, ...]:
        return (self.column, *self.inputs.values())

    @property
    def names(self) -> tuple[str, ...]:
        return (
            self.operands if self.given is None else (self.column, self.given, *self.operands[1:])
        )

    @property
    def equation(self) -> str:
        """The formula, in the columns' own names."""
        formula = re.sub(r"\w+", lambda word: self.inputs.get(word[0], word[0]), self.formula)
        return f"{self.column} {'≈' if self.tolerance else '='} {formula}"

    @field_validator("formula")
    @classmethod
    def _is_arithmetic(cls, formula: str) -> str:
        try:
            nodes = list(ast.walk(ast.parse(formula.strip(), mode="eval")))
        except (SyntaxError, ValueError):
            raise ValueError("this is not a formula; write one like `a - b`") from None
        constants = [node.value for node in nodes if isinstance(node, ast.Constant)]
        if not all(isinstance(node, _ARITHMETIC) for node in nodes) or not all(
            isinstance(constant, int | float) for constant in constants
        ):
            raise ValueError("a formula holds only names, numbers, brackets and + - * / **")
        return formula.strip()

    @model_validator(mode="after")
    def _binds_its_names(self) -> Self:
        nodes = ast.walk(ast.parse(self.formula, mode="eval"))
        if {node.id for node in nodes if isinstance(node, ast.Name)} != set(self.inputs):
            raise ValueError("`inputs` must bind exactly the names that the formula uses")
        if (self.given is None) == bool(self.values):
            raise ValueError("`given` and `values` go together")
        return self


class Age(_Rule):
    """`column` is the age at `at`, as closely as a coarsened date or a mere year can tell it."""

    kind: Literal["age"] = "age"
    column: Text
    born: Text
    at: Text
    unit: Literal["years", "months", "days"] = "years"
    rounded: bool = False  # to the nearest whole unit, and not down

    @property
    def names(self) -> tuple[str, ...]:
        return (self.column, self.born, self.at)


class Combination(_Rule):
    """Where `given` is a key of `values`, `column` holds that key's value."""

    kind: Literal["combination"] = "combination"
    column: Text
    given: Text
    values: dict[Text, Text] = Field(min_length=1)

    @property
    def names(self) -> tuple[str, ...]:
        return (self.column, self.given)


class Conditional(_Rule):
    """A rule for the rows where `given` is one of `values`. An empty value is a missing one."""

    column: Text
    given: Text
    values: tuple[Text, ...] = Field(min_length=1)

    @property
    def names(self) -> tuple[str, ...]:
        return (self.column, self.given)


class Absent(Conditional):
    """There, `column` is missing."""

    kind: Literal["absent"] = "absent"


class Present(Conditional):
    """There, `column` has a value."""

    kind: Literal["present"] = "present"


class Equal(Conditional):
    """There, `column` equals `to`."""

    kind: Literal["equal"] = "equal"
    to: Text

    @property
    def names(self) -> tuple[str, ...]:
        return (self.column, self.given, self.to)


class Nested(_Rule):
    """Each label of `column` lies within one label of `within`, as a code does in its chapter."""

    kind: Literal["nested"] = "nested"
    column: Text
    within: Text

    @property
    def names(self) -> tuple[str, ...]:
        return (self.column, self.within)


ClinicalRule = Annotated[
    Range | Order | Derived | Age | Combination | Absent | Present | Equal | Nested,
    Field(discriminator="kind"),
]


class RuleForm(Frozen):
    """A rule without its values, from which a report words it in the reader's language."""

    kind: str
    names: tuple[str, ...]
    values: int = 0  # how many values of the given column it concerns; 0 for missing alone
    formula: str = ""  # of a derived column


def form_of(rule: ClinicalRule) -> RuleForm | None:
    """None for a rule that is a formula, and so reads the same in any language."""
    match rule:
        case Order() | Derived(given=None) | Range(low=0, high=None, plus=None):
            return None
        case Derived():
            values = 0 if rule.values == ("",) else len(rule.values)
            return RuleForm(kind=rule.kind, names=rule.names, values=values, formula=rule.equation)
        case Combination() | Conditional() if list(rule.values) != [""]:
            return RuleForm(kind=rule.kind, names=rule.names, values=len(rule.values))
    return RuleForm(kind=rule.kind, names=rule.names)


class _Column(Protocol):
    @property
    def role(self) -> str: ...
    def parts(self, name: str) -> Iterable[str]: ...


def on_released(
    rules: Iterable[ClinicalRule], columns: Mapping[str, _Column]
) -> tuple[ClinicalRule, ...]:
    """Drop the rules of withheld columns. One that names no column stays, as an error."""
    withheld = {
        part
        for name, column in columns.items()
        if column.role in ("patient_id", "identifier", "drop")
        for part in column.parts(name)
    }
    return tuple(rule for rule in rules if withheld.isdisjoint(rule.names))
