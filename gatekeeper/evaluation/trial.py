"""What every measurement works from, and the memory that lets measurements share their work."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from gatekeeper.cohort.cohort import Cohort
from gatekeeper.core.schema import Schema

T = TypeVar("T")


@dataclass(frozen=True, eq=False, kw_only=True)
class Caching:
    _results: dict[Callable[..., Any], Any] = field(default_factory=dict, init=False, repr=False)

    def cached(self, compute: Callable[[Self], T]) -> T:
        """`compute(self)`, worked out on first use. Callers must not change the result."""
        if compute not in self._results:
            self._results[compute] = compute(self)
        return self._results[compute]


@dataclass(frozen=True, eq=False, kw_only=True)
class Split(Caching):
    """The real rows as parsed, before any pooling. A worker keeps one for all its candidates."""

    schema: Schema
    train: pd.DataFrame
    holdout: pd.DataFrame
    train_patients: np.ndarray  # one integer a row; no patient is on both sides
    holdout_patients: np.ndarray
    smallest_cell: int
    seed: int
    scratch: Path  # the only place where a library may write
    alpha: float = 0.05  # the one-sided error rate of a confidence bound
    identifiers: frozenset[str] = frozenset()  # the source's ids, names and the like
    # Of linked data, both sides by patient number. The rows above are then one summary a patient.
    histories: Cohort | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Trial(Caching):
    """One synthetic table, after all post-processing, beside the real rows."""

    split: Split
    rows: pd.DataFrame
    differentially_private: bool = False
    as_received: pd.DataFrame | None = None  # an outside file before it was cleaned
    histories: Cohort | None = None  # those that `rows` summarise
    patients: np.ndarray | None = None  # of a linked table's rows, one integer each


@dataclass(frozen=True)
class MetricValue:
    """What a metric's function returns."""

    value: float
    score: float
    details: dict[str, float] = field(default_factory=dict)
    sampled_rows: int | None = None


class NotApplicable(Exception):
    """The metric has no meaning for this table. The message says why, and holds no value."""


def original(split: Split) -> Trial:
    """The training rows as a candidate. Cached on `split`, it keeps the real figures."""
    return Trial(split=split, rows=split.train)
