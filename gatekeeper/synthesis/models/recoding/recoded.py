"""The table that a model is shown, with the way back to the request's columns."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from gatekeeper.cohort.clean import as_numbers, from_numbers
from gatekeeper.core.schema import Column, ColumnType, Domain, Schema
from gatekeeper.synthesis.models.job import Job, Sample

# By name: labels as they are, and the rest as floats, with dates in seconds.
Values = dict[str, np.ndarray]
WayBack = Callable[[Values, np.random.Generator], None]


class Recoded:
    def __init__(self, job: Job) -> None:
        self.job, self.private = job, job.budget is not None
        self.columns = {column.name: column for column in job.schema.columns}
        self.real = _values(job.train, job.schema)  # never changed
        self.ways_back: list[WayBack] = []  # taken from the last to the first
        self._shown: Values = {}

    @property
    def schema(self) -> Schema:
        return self.job.schema.model_copy(update={"columns": tuple(self.columns.values())})

    @property
    def rows(self) -> pd.DataFrame:
        return _frame(self.real | self._shown, self.schema)

    def shown(self, name: str) -> np.ndarray:
        return self._shown.get(name, self.real.get(name, np.empty(0)))

    def show(self, name: str, values: np.ndarray, **changes: object) -> None:
        """Other values for one of the request's columns."""
        self.columns[name] = self.columns[name].model_copy(update=changes)
        self._shown[name] = values

    def add(self, name: str, values: np.ndarray, type: ColumnType = "integer") -> str:
        """A helping column. Returns its name, which no other column has."""
        while name in self.columns:
            name += "_"
        self.columns[name], self._shown[name] = Column(name=name, type=type), values
        return name

    def restore(self, sample: Sample, rng: np.random.Generator) -> Sample:
        drawn = _values(sample.rows, self.schema)
        for way_back in reversed(self.ways_back):
            way_back(drawn, rng)
        rows = _frame(drawn, self.job.schema)
        if sample.domains is None:
            return Sample(rows)
        domains = {
            column.name: _spanned(drawn[column.name], column, sample.domains[column.name])
            if column.name in self._shown
            else sample.domains[column.name]
            for column in self.job.schema.columns
        }
        return Sample(rows, domains)


def filled(values: np.ndarray, rng: np.random.Generator, otherwise: float) -> np.ndarray:
    """A helping column's gaps, filled from the other synthetic rows."""
    gaps = np.isnan(values)
    donors = values[~gaps] if not gaps.all() else np.array([otherwise])
    return np.where(gaps, rng.choice(donors, len(values)), values)


def _spanned(values: np.ndarray, column: Column, learnt: Domain) -> Domain:
    """A private model's domain, after the way back: what its own rows hold."""
    present = values[pd.notna(values)]
    if column.is_categorical or not len(present):
        return Domain(categories=tuple(pd.unique(present)))
    low, high = column.public.low, column.public.high
    return Domain(
        low=present.min() if low is None else low,
        high=present.max() if high is None else high,
        decimals=None if column.is_temporal else learnt.decimals,
    )


def _values(rows: pd.DataFrame, schema: Schema) -> Values:
    return {
        c.name: rows[c.name].to_numpy(object) if c.is_categorical else as_numbers(rows[c.name])
        for c in schema.columns
    }


def _frame(values: Values, schema: Schema) -> pd.DataFrame:
    return pd.DataFrame(
        {
            column.name: pd.Series(values[column.name], dtype=object)
            if column.is_categorical
            else from_numbers(values[column.name], column)
            for column in schema.columns
        }
    )
