"""A table as one matrix of category codes and normal scores, and back again."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from gatekeeper.cohort.clean import as_numbers, from_numbers
from gatekeeper.core.errors import GatekeeperError
from gatekeeper.core.schema import Column, Schema
from gatekeeper.synthesis.models.encoding.relations import Term, find_relation, predict
from gatekeeper.synthesis.models.encoding.scale import (
    Grid,
    Scale,
    cuts_of,
    find_grid,
    learn_scale,
    score_at,
    segment_of,
    shared_range,
)
from gatekeeper.synthesis.models.job import Job, Sample

MANY_LABELS = 40  # above this, a column is a code list such as ICD


@dataclass(frozen=True, eq=False)
class Labels:
    name: str
    labels: np.ndarray  # by code; a missing value is the label None
    field: int | None  # None when there is only one label

    def decode(self, matrix: np.ndarray) -> np.ndarray:
        codes = np.zeros(len(matrix)) if self.field is None else matrix[:, self.field]
        return self.labels[codes.astype(int)]


@dataclass(frozen=True, eq=False)
class Numbers:
    name: str
    scale: Scale  # of the column, or of what `terms` leave over
    terms: tuple[Term, ...]
    limits: tuple[float, float]
    field: int | None  # None when the scale is constant
    missing_field: int | None  # None when no value is missing

    def decode(self, matrix: np.ndarray, earlier: Mapping[str, np.ndarray]) -> np.ndarray:
        grid = self.scale.grid
        scores = np.zeros(len(matrix)) if self.field is None else matrix[:, self.field]
        values = self.scale.decode(scores)
        if self.terms:
            values = grid.round(values + grid.round(predict(self.terms, earlier)))
        values = np.clip(values, *self.limits)
        if self.missing_field is not None:
            values[matrix[:, self.missing_field] == 1] = np.nan
        return values


def number_labels(values: pd.Series, outcome: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Codes and their labels, in an order that a model can use.

    A code list stays alphabetical, which keeps related diagnoses together. Fewer labels are
    ordered by their mean outcome, so that one threshold or one correlation captures the link.
    """
    codes, found = pd.factorize(values, sort=True)
    labels = np.array(list(found), dtype=object)
    if (codes < 0).any():
        codes, labels = codes + 1, np.array([None, *labels], dtype=object)
    if len(labels) > MANY_LABELS:
        return codes, labels
    shrunk_mean = np.bincount(codes, outcome - outcome.mean()) / (np.bincount(codes) + 20)
    order = np.argsort(shrunk_mean, kind="stable")
    return np.argsort(order)[codes], labels[order]


def within_public_range(values: np.ndarray, column: Column, grid: Grid) -> np.ndarray:
    """Clip to the declared range, rounded inwards so that whole numbers stay whole."""
    for bound, inwards in ((column.public.low, 1), (column.public.high, -1)):
        if bound is None:
            continue
        edge = grid.round(np.array(bound))
        if (edge - bound) * inwards < 0:
            edge = grid.round(edge + inwards * grid.step)
        values = np.where((values - edge) * inwards < 0, edge, values)
    return values


@dataclass(frozen=True, eq=False)
class Field:
    """A column of the matrix: codes from 0 or, where it has a scale, normal scores."""

    cuts: np.ndarray  # the share of rows before each code or segment, and 1
    scale: Scale | None = None
    missing_field: int | None = None  # the field that is 1 where this one has no value
    is_target: bool = False

    @property
    def size(self) -> int:
        return len(self.cuts) - 1


@dataclass(frozen=True, eq=False)
class Encoded:
    """What a model learns from. A score is NaN where the number is missing."""

    fields: tuple[Field, ...]
    matrix: np.ndarray
    patients: np.ndarray  # numbered from 0 in random order

    def at_most(self, rows: int | None) -> Self:
        """Whole patients, chosen at random, with about so many rows between them."""
        if rows is None or len(self.matrix) <= rows:
            return self
        kept = self.patients <= np.sort(self.patients)[rows - 1]
        return replace(self, matrix=self.matrix[kept], patients=self.patients[kept])

    def filled(self, rng: np.random.Generator) -> np.ndarray:
        """Return the matrix with noise for each missing value, which a field of its own marks."""
        matrix = self.matrix.copy()
        missing = np.isnan(matrix)
        matrix[missing] = rng.standard_normal(int(missing.sum()))
        return matrix

    def as_scores(self, rng: np.random.Generator) -> np.ndarray:
        """Every field as a normal score, for a copula. A code is spread over its share of ranks."""
        matrix = self.filled(rng)
        for values, field in zip(matrix.T, self.fields, strict=True):
            if field.scale is None:
                values[:] = score_at(field.cuts, values.astype(int), rng.random(len(values)))
        return matrix

    def from_scores(self, scores: np.ndarray) -> np.ndarray:
        matrix = np.clip(scores, -10, 10)
        for values, field in zip(matrix.T, self.fields, strict=True):
            if field.scale is None:
                values[:] = np.where(np.isnan(values), np.nan, segment_of(field.cuts, values))
        return matrix


# Fits a model and returns a matrix with so many rows.
Model = Callable[[Encoded, int, Job, np.random.Generator], np.ndarray]


def encoded_model(model: Model) -> Callable[[Job], Sample]:
    """Make a generator that encodes the rows, lets the model draw new ones, and decodes them."""

    def generate(job: Job) -> Sample:
        rng = np.random.default_rng(job.seed)
        rows = len(job.train) if job.rows is None else job.rows
        encoded, columns = encode(job, rng)
        matrix = model(encoded, rows, job, rng) if encoded.fields else np.empty((rows, 0))
        # Decoding would turn NaN into plausible values, and hide that training diverged.
        if len(matrix) != rows or not np.isfinite(matrix).all():
            raise GatekeeperError("The model's training diverged.", "Try another seed or effort.")
        return Sample(decode(matrix, columns, job.schema))

    return generate


def encode(job: Job, rng: np.random.Generator) -> tuple[Encoded, list[Labels | Numbers]]:
    """The matrix, and each column's way back. Columns that never vary get no field."""
    patients = np.unique(job.patients, return_inverse=True)[1]
    encoder = _Encoder(job, rng.permutation(patients.max() + 1)[patients], rng)
    # Dates come last, so that a date follows from a duration and not the other way round.
    columns = [
        encoder.labels(column) if column.is_categorical else encoder.numbers(column)
        for column in sorted(job.schema.columns, key=lambda column: column.is_temporal)
    ]
    matrix = np.array(encoder.vectors, dtype=float).reshape(-1, len(job.train)).T
    encoded = Encoded(tuple(encoder.fields), matrix, encoder.patients)
    return encoded, [column for column in columns if column is not None]


def decode(matrix: np.ndarray, columns: list[Labels | Numbers], schema: Schema) -> pd.DataFrame:
    values = dict.fromkeys(schema.names, np.full(len(matrix), np.nan))
    for coder in columns:
        if isinstance(coder, Labels):
            values[coder.name] = coder.decode(matrix)
        else:
            values[coder.name] = coder.decode(matrix, values)
    return as_frame(values, schema)


def as_frame(values: Mapping[str, np.ndarray], schema: Schema) -> pd.DataFrame:
    return pd.DataFrame(
        {
            column.name: pd.Series(values[column.name], dtype=object)
            if column.is_categorical
            else from_numbers(values[column.name], column)
            for column in schema.columns
        }
    )


class _Encoder:
    """Collects the fields, column by column."""

    def __init__(self, job: Job, patients: np.ndarray, rng: np.random.Generator) -> None:
        self.job, self.patients, self.rng = job, patients, rng
        self.fields: list[Field] = []
        self.vectors: list[np.ndarray] = []
        self.earlier: dict[str, np.ndarray] = {}
        ranks = pd.factorize(job.train[job.schema.focus], sort=True)[0]
        self.outcome = ranks.astype(float)

    def labels(self, column: Column) -> Labels:
        codes, labels = number_labels(self.job.train[column.name], self.outcome)
        return Labels(column.name, labels, self._add_codes(codes, column))

    def numbers(self, column: Column) -> Numbers | None:
        """None for a column that too few patients have a value in: it stays empty."""
        cell = self.job.smallest_cell
        values = as_numbers(self.job.train[column.name])
        present = ~np.isnan(values)
        patients = self.patients[present]
        if len(np.unique(patients)) < cell:
            return None
        grid = find_grid(values, temporal=column.is_temporal)
        values = within_public_range(values, column, grid)
        limits = shared_range(values[present], patients, grid, cell)
        terms = find_relation(values, self.earlier, temporal=column.is_temporal)
        self.earlier[column.name] = values
        if terms:
            values = grid.round(values - grid.round(predict(terms, self.earlier)))
        scale = learn_scale(
            values[present], patients, grid, cell, smoothing=2**self.job.regularisation
        )
        missing_field, field = self._add_codes((~present).astype(int), column), None
        if not scale.is_constant:
            described = Field(
                scale.cuts, scale, missing_field, column.name in self.job.schema.outcomes
            )
            field = self._add(described, scale.encode(values, self.rng))
        return Numbers(column.name, scale, terms, limits, field, missing_field)

    def _add_codes(self, codes: np.ndarray, column: Column) -> int | None:
        if codes.max() == 0:
            return None
        is_target = column.name in self.job.schema.outcomes
        return self._add(Field(cuts_of(np.bincount(codes)), is_target=is_target), codes)

    def _add(self, field: Field, vector: np.ndarray) -> int:
        self.fields.append(field)
        self.vectors.append(vector)
        return len(self.fields) - 1
