"""A column's kind: what its cells mean beyond their type, and how they are spelled.

A kind reads a cell into one of the base types of `core.schema` and writes it back, so models,
metrics and attacks see base types only. A kind is declared in the request, as the type is, and no
row can change it.
"""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any, ClassVar, Literal

from pydantic import (
    BeforeValidator,
    Field,
    SerializerFunctionWrapHandler,
    StringConstraints,
    model_serializer,
)

from gatekeeper.core.clinical_rules import Text
from gatekeeper.core.frozen import Frozen

SIGNS = r"<=|>=|[<>≤≥]"
# No unit holds what would make a spreadsheet run a cell, or cut it in two.
UNIT = r"(?:[\p{L}%°‰$€£]|10[\^*])[\p{L}\p{N}%°/^.*]{0,19}"
_LIMIT = (
    rf"^(?:(?:{SIGNS}) ?-?[0-9]{{1,12}}(?:\.[0-9]{{1,8}})?|[0-9]{{1,12}}(?:\.[0-9]{{1,8}})? ?\+)$"
)
# How far from its limit a censored cell is held, in thousandths of the limit's last digit.
OFFSETS = {"<": -4, "<=": -2, "≤": -2, ">=": 2, "≥": 2, "+": 2, ">": 4}

# Each is named by how it writes five past eight.
ClockFormat = Literal[
    "08:05", "8:05", "08:05:00", "8:05:00", "0805", "8:05 AM", "08:05 AM", "8h 5min", "PT8H5M",
    "0 days 08:05:00",
]  # fmt: skip
Step = Annotated[float, Field(gt=0)] | None


@dataclass(frozen=True, order=True)
class Limit:
    """A censored cell. It is held as a number a hair beyond its limit, which nothing measures."""

    stand_in: float
    figure: float
    last_digit: float
    spelled: str

    @classmethod
    def of(cls, spelled: str) -> "Limit":
        digits = re.sub(rf"{SIGNS}|[ +]", "", spelled)
        figure, sign = Decimal(digits), spelled.replace(digits, "").strip()
        last_digit = Decimal(10) ** -len(digits.partition(".")[2])
        stand_in = figure + OFFSETS[sign] * last_digit / 1000
        return cls(float(stand_in), float(figure), float(last_digit), spelled)

    @property
    def is_lower(self) -> bool:
        return self.stand_in < self.figure

    @property
    def is_inclusive(self) -> bool:
        """Whether it covers its own figure, as `90+` does and `>90` does not."""
        return bool(re.search("[=≤≥+]", self.spelled))


class _Kind(Frozen):
    types: ClassVar[tuple[str, ...]]  # the base types that it suits
    name: str

    @model_serializer(mode="wrap")
    def _with_its_name(self, plain: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {"name": self.name} | dict(plain(self))


class Quantity(_Kind):
    """A number with detection limits, a unit in the cell, or a grid."""

    types = ("integer", "number")
    name: Literal["quantity"] = "quantity"
    limits: tuple[Annotated[str, StringConstraints(pattern=_LIMIT)], ...] = Field(
        default=(), max_length=20
    )
    prefix: str = Field(default="", pattern=r"^([$€£] ?)?$")
    suffix: str = Field(default="", pattern=rf"^( ?{UNIT})?$")
    step: Step = None
    codes: tuple[float, ...] = ()  # such as 999; read as words of the column's `forms`

    @property
    def censored(self) -> list[Limit]:
        """In ascending order."""
        return sorted({limit.stand_in: limit for limit in map(Limit.of, self.limits)}.values())


class Clock(_Kind):
    """A time of day or a duration, held in minutes."""

    types = ("integer", "number")
    name: Literal["clock"] = "clock"
    format: ClockFormat = "08:05"
    step: Step = None  # in minutes
    after: Text | None = None  # the column whose time this one follows, past midnight too


class Calendar(_Kind):
    """A date that is written as a number, keeps to certain days and hours, or ends a stay."""

    types = ("date", "datetime")
    name: Literal["calendar"] = "calendar"
    written: Literal["digits", "serial"] | None = None  # 20240131, or a spreadsheet's 45322
    weekly: bool = False
    step: Step = None  # in minutes
    after: Text | None = None  # the column that holds the start


class Code(_Kind):
    """Labels that look like numbers. `250.0` and `250.00` are two, and both stay text."""

    types = ("category", "boolean")
    name: Literal["code"] = "code"


class Labels(_Kind):
    """Labels with one right spelling. A cell that means one of `spelled` is read as that."""

    types = ("category", "boolean")
    name: Literal["labels"] = "labels"
    spelled: tuple[Text, ...] = ()


class Options(_Kind):
    """Several ticked options in one cell, held in alphabetical order."""

    types = ("category",)
    name: Literal["options"] = "options"
    separator: str = Field(default=";", pattern=r"^ ?[;,|+/] ?$")

    def ticks(self, cell: str) -> frozenset[str]:
        return frozenset(filter(None, map(str.strip, cell.split(self.separator.strip()))))

    def cell(self, ticks: frozenset[str]) -> str:
        return self.separator.join(sorted(ticks))


AnyKind = Quantity | Clock | Calendar | Code | Labels | Options
Kind = Annotated[
    AnyKind,
    Field(discriminator="name"),
    BeforeValidator(lambda kind: {"name": kind} if isinstance(kind, str) else kind),
]
