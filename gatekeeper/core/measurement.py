"""Results of measuring a candidate. A failure is a state of its own, never a zero or a NaN."""

from typing import Literal, Self

from pydantic import Field, model_validator

from gatekeeper.core.frozen import Frozen

Status = Literal["measured", "not_applicable", "failed"]
Family = Literal["fidelity", "utility", "privacy"]
FAMILIES: tuple[Family, ...] = ("fidelity", "utility", "privacy")


class Measurement(Frozen):
    """One metric on one table. Metrics rank and inform; findings decide."""

    metric: str
    family: Family
    status: Status = "measured"
    value: float | None = None  # in the metric's own unit
    score: float | None = Field(default=None, ge=0, le=1)  # higher is better
    reason: str | None = None  # why it is not applicable, or failed
    details: dict[str, float] = {}
    sampled_rows: int | None = None  # set when a sample stood in for a whole table
    seconds: float = 0

    @model_validator(mode="after")
    def _figures_match_status(self) -> Self:
        figures = (self.value, self.score)
        if any((figure is None) == (self.status == "measured") for figure in figures):
            raise ValueError("a value and a score belong to a measured metric, and only to it")
        return self


class DetectionLimit(Frozen):
    """The fewest members whose copies, put into this very file, are found in 9 of 10 trials.

    None where no number that was tried is enough.
    """

    exact: int | None = None
    jittered: int | None = None  # with each number moved by 5% of its standard deviation
    unusual: int | None = None  # exact copies of members among the most unusual tenth


class Finding(Frozen):
    """The evidence for one rule of the gate: an estimate inside its confidence bounds."""

    rule: str
    status: Status = "measured"
    value: float | None = None
    lower: float | None = None
    upper: float | None = None
    reason: str | None = None
    patients: int | None = None  # members and non-members behind the estimate
    sampled_rows: int | None = None
    drivers: tuple[str, ...] = ()  # the columns that contribute most, strongest first
    parts: dict[str, float] = {}  # the figure of each attack or column behind the estimate
    detection_limit: DetectionLimit | None = None  # of `copies`, where none was found

    @model_validator(mode="after")
    def _bounds_hold_the_value(self) -> Self:
        if self.status == "measured" and (
            self.lower is None
            or self.value is None
            or self.upper is None
            or not self.lower <= self.value <= self.upper
        ):
            raise ValueError("a measured finding needs lower <= value <= upper")
        return self
