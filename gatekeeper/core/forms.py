"""Mixed columns: each cell is a word, or numbers in a pattern.

Between reading and writing, such a column is several plain ones, its parts. One holds each cell's
form or word as a label. Each number of each form has another, which is missing in the cells of any
other form. So whatever models, protects or attacks plain columns does the same for mixed ones.
"""

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from gatekeeper.core.frozen import Frozen

PLAIN = "#"  # a cell as a column of the same type and kind without forms would hold it
PERIODS: dict[str, Literal["month", "year"]] = {"YYYY-MM": "month", "YYYY": "year"}


class Form(Frozen):
    """A pattern with `#` for each number, a date known to the month or year, or else a word."""

    pattern: str = Field(pattern=r"^\S(?:\P{C}{0,38}\S)?$")
    # Where two units are written alike, the first number's size tells them apart.
    low: float | None = None
    below: float | None = None

    @property
    def label(self) -> str:
        """What the column of forms holds for such a cell."""
        bounds = {"≥": self.low, "<": self.below}
        return self.pattern + "".join(f" {s} {n:.15g}" for s, n in bounds.items() if n is not None)

    @property
    def size(self) -> int:
        """How many numbers or dates it holds."""
        return 1 if self.pattern in PERIODS else self.pattern.count("#")

    @model_validator(mode="before")
    @classmethod
    def _from_pattern(cls, form: object) -> object:
        return {"pattern": str(form)} if isinstance(form, str | int | float) else form

    @model_validator(mode="after")
    def _can_be_read(self) -> Self:
        if "##" in self.pattern.replace(" ", ""):
            raise ValueError("one `#` stands for a whole number: put a sign between two")
        if self.label != self.pattern and "#" not in self.pattern:
            raise ValueError("`low` and `below` need a pattern with `#`")
        return self

    @model_serializer(mode="wrap")
    def _as_pattern(self, plain: SerializerFunctionWrapHandler) -> object:
        return self.pattern if self.label == self.pattern else plain(self)


def form_column(name: str) -> str:
    """The name of the part that holds the forms and words."""
    return f"{name} [form]"


def number_columns(name: str, forms: Sequence[Form]) -> dict[Form, tuple[str, ...]]:
    """The names of the parts that hold each form's numbers. The first keeps the column's name."""
    names, used = {}, 0
    for form in (form for form in forms if form.size):
        places = range(used + 1, used + form.size + 1)
        names[form] = tuple(f"{name} [{place}]" if place > 1 else name for place in places)
        used += form.size
    return names


def part_names(name: str, forms: Sequence[Form]) -> list[str]:
    """All of a column's parts. A plain column is its own only part."""
    numbers = [part for parts in number_columns(name, forms).values() for part in parts]
    return [form_column(name), *numbers] if forms else [name]
