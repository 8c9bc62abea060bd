"""A trial: members, non-members, and a synthetic cohort that was made from the members.

The holdout is a run's first trial, a rehearsal is another, and the control is one with a planted
file. Every metric and attack takes a trial.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from gatekeeper.cohort.clean import clean, learn_domains
from gatekeeper.cohort.cohort import Cohort, with_released
from gatekeeper.cohort.summaries import summarised
from gatekeeper.core.schema import Domain, Schema
from gatekeeper.formats.frames import part_of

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
    """The real patients, before any pooling, as members and non-members.

    `train` and `holdout` are their records, each with the summaries of the patient's history.
    A worker keeps one split for all its candidates.
    """

    cohort: Cohort
    held_out: np.ndarray  # by patient
    schema: Schema  # the main table's columns, and then the summaries
    smallest_cell: int
    seed: int
    scratch: Path  # the only place where a library may write
    alpha: float = 0.05  # the one-sided error rate of a confidence bound
    identifiers: frozenset[str] = frozenset()  # the source's ids, names and the like
    released: Cohort | None = None  # synthetic patients who are already out, in an extension

    @classmethod
    def from_rows(
        cls,
        *,
        schema: Schema,
        train: pd.DataFrame,
        holdout: pd.DataFrame,
        train_patients: np.ndarray,
        holdout_patients: np.ndarray,
        **settings: Any,
    ) -> "Split":
        """Make a split of one table. No patient may be on both sides."""
        rows = pd.concat([train, holdout][: 1 + bool(len(holdout))], ignore_index=True)
        cohort = Cohort.flat(schema, rows, np.concatenate([train_patients, holdout_patients]))
        held_out = np.arange(cohort.patient_count) >= len(np.unique(train_patients))
        return cls(cohort=cohort, held_out=held_out, schema=schema, **settings)

    def with_rows(self, **changes: Any) -> "Split":
        """Return a split of one table, like this one but for the given arguments of `from_rows`."""
        names = "schema train holdout train_patients holdout_patients"
        names += " smallest_cell seed scratch alpha identifiers"
        return self.from_rows(**{name: getattr(self, name) for name in names.split()} | changes)

    def holding_out(self, held_out: np.ndarray, alpha: float) -> "Split":
        """Return the same patients, under the same numbers, with other non-members."""
        other = replace(self, held_out=held_out, alpha=alpha)
        other._results[_records] = self.cached(_records)
        return other

    @cached_property
    def members(self) -> Cohort:
        return self.cohort.of(np.flatnonzero(~self.held_out))

    @cached_property
    def train(self) -> pd.DataFrame:
        return self._side(~self._held_records)

    @cached_property
    def holdout(self) -> pd.DataFrame:
        return self._side(self._held_records)

    @cached_property
    def train_patients(self) -> np.ndarray:
        """By row of `train`, the patient's number in `cohort`."""
        return self.cohort.record_patients[~self._held_records]

    @cached_property
    def holdout_patients(self) -> np.ndarray:
        return self.cohort.record_patients[self._held_records]

    @property
    def _held_records(self) -> np.ndarray:
        return self.held_out[self.cohort.record_patients]

    def _side(self, chosen: np.ndarray) -> pd.DataFrame:
        records = self.cached(_records)
        return part_of(records, records.columns, np.flatnonzero(chosen))


@dataclass(frozen=True, eq=False, kw_only=True)
class Trial(Caching):
    split: Split
    synthetic: Cohort  # after all post-processing
    differentially_private: bool = False
    figures: int = 0  # how many of the members' figures its rows were chosen to meet
    received: Cohort | None = None  # an outside file before it was cleaned

    @classmethod
    def from_rows(
        cls, split: Split, rows: pd.DataFrame, as_received: pd.DataFrame | None = None, **more: Any
    ) -> "Trial":
        """Make a trial of one table in the split's columns, where each row is another patient."""
        received = None if as_received is None else Cohort.flat(split.schema, as_received)
        synthetic = Cohort.flat(split.schema, rows)
        return cls(split=split, synthetic=synthetic, received=received, **more)

    def against_everyone(self) -> "Trial":
        """Return the file beside the whole cohort, for comparisons that need no non-members."""
        split = self.split
        return replace(self, split=split.holding_out(np.zeros_like(split.held_out), split.alpha))

    @cached_property
    def uncapped(self) -> pd.DataFrame:
        """The synthetic records, with the summaries that a recipient would compute."""
        if self.synthetic is vars(self.split).get("members"):
            return self.split.train
        return summarised(self.synthetic, self.split.schema)

    @cached_property
    def rows(self) -> pd.DataFrame:
        """The synthetic records. Summaries are capped like real ones, so a copy stays equal."""
        split, rows = self.split, self.uncapped
        if rows is vars(split).get("train"):
            return rows
        capped = clean(rows, _summaries(split), split.cached(_summary_domains)).rows
        return pd.DataFrame({**rows, **capped}, copy=False)

    @cached_property
    def patients(self) -> np.ndarray:
        """By row of `rows`."""
        return self.synthetic.record_patients

    @cached_property
    def as_received(self) -> pd.DataFrame | None:
        return summarised(self.received, self.split.schema) if self.received else None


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
    """The members as a candidate. Cached on `split`, it keeps the real figures."""
    return Trial(split=split, synthetic=split.members)


def domains(split: Split) -> dict[str, Domain]:
    """Return the labels and ranges that a file of these members may show."""
    return _domains(split, split.schema)


def _records(split: Split) -> pd.DataFrame:
    return summarised(split.cohort, split.schema)


def _summaries(split: Split) -> Schema:
    return Schema(columns=tuple(column for column in split.schema.columns if column.summary))


def _summary_domains(split: Split) -> dict[str, Domain]:
    return _domains(split, _summaries(split))


def _domains(split: Split, schema: Schema) -> dict[str, Domain]:
    if not split.released:
        return learn_domains(split.train, split.train_patients, schema, split.smallest_cell)
    both = with_released(split.members, split.released)
    rows, patients = summarised(both, schema), both.record_patients
    return learn_domains(rows, patients, schema, split.smallest_cell, both.borrowed)
