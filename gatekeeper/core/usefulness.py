"""What a file is good for, as a clinician would ask. Only aggregates of whole cells."""

from gatekeeper.core.frozen import Frozen


class TaskScore(Frozen):
    """One figure on real holdout patients, of a model trained on real and on synthetic rows."""

    measure: str  # auc, macro_f1 or r2
    real: float
    synthetic: float


class Subgroup(Frozen):
    column: str
    label: str
    patients: int
    scores: tuple[TaskScore, ...]


class Estimate(Frozen):
    value: float
    lower: float
    upper: float


class Effect(Frozen):
    """One term of a regression on the target, fitted to the real and to the synthetic rows."""

    column: str
    level: str | None = None  # None for a number, whose effect is per standard deviation
    real: Estimate
    synthetic: Estimate
    same_sign: bool
    overlap: float  # of the two 95% intervals, 0 to 1


class Distribution(Frozen):
    """One column's shares by category or bin. The outer bins are open, so no extreme shows."""

    column: str
    categories: tuple[str, ...] = ()  # for a categorical column: one per share
    edges: tuple[float, ...] = ()  # otherwise the inner edges; dates in seconds since 1970
    real: tuple[float, ...]
    synthetic: tuple[float, ...]
    real_missing: float | None = None  # None where too few patients have a gap, or lack one
    synthetic_missing: float | None = None


class Associations(Frozen):
    """The strength, 0 to 1, of each pair's association."""

    columns: tuple[str, ...]
    real: tuple[tuple[float, ...], ...]
    synthetic: tuple[tuple[float, ...], ...]


class Usefulness(Frozen):
    task: tuple[TaskScore, ...] = ()
    detection_auc: float | None = None
    subgroups: tuple[Subgroup, ...] = ()
    effects: tuple[Effect, ...] = ()
    distributions: tuple[Distribution, ...] = ()
    associations: Associations | None = None
