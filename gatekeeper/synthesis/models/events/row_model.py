"""The cells of one table's rows, each drawn given the history and the cells before it."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gatekeeper.cohort.clean import as_numbers
from gatekeeper.core.schema import Column
from gatekeeper.synthesis.models.events.examples import Settings
from gatekeeper.synthesis.models.events.fields import (
    Field,
    FieldModel,
    Setting,
    field_of,
    fit_field,
)
from gatekeeper.synthesis.models.events.scale import fit_scale


@dataclass(frozen=True, eq=False)
class Known:
    """Of some rows, before any of their cells."""

    features: np.ndarray
    kinds: np.ndarray
    recalled: np.ndarray  # as `State.recall` gives it, with times in the time column's unit
    labels: tuple[np.ndarray, ...] = ()


@dataclass(frozen=True, eq=False)
class RowCoding:
    """A column that is itself a time, such as a discharge, is counted from the row's time."""

    fields: tuple[Field, ...]
    follows_time: np.ndarray

    def encode(self, rows: pd.DataFrame, times: np.ndarray) -> np.ndarray:
        values = np.empty((len(rows), len(self.fields)))
        for place, field in enumerate(self.fields):
            values[:, place] = field.encode(rows[field.column.name])
        return values - times[:, None] * self.follows_time

    def decode(self, values: np.ndarray, times: np.ndarray) -> dict[str, np.ndarray]:
        values = values + times[:, None] * self.follows_time
        return {f.column.name: f.decode(values[:, place]) for place, f in enumerate(self.fields)}

    def scores(self, values: np.ndarray, kinds: np.ndarray) -> np.ndarray:
        scores = np.empty(values.shape, np.float32)
        for place, field in enumerate(self.fields):
            scores[:, place] = field.scores(values[:, place], kinds)
        return scores


def row_coding(
    columns: list[Column],
    rows: pd.DataFrame,
    time: Column | None,
    kinds: np.ndarray,
    patients: np.ndarray,
    cell: int,
    ends: Collection[str] = (),
) -> RowCoding:
    """The most varied columns come first, since they tend to settle the others."""
    fields, follows = [], []
    for column in sorted(columns, key=lambda column: -rows[column.name].nunique()):
        cells = rows[column.name]
        follows.append(bool(time and (column.name in ends or _follows(column, time, rows))))
        if time and follows[-1]:
            since = as_numbers(cells) - as_numbers(rows[time.name])
            fields.append(Field(column, None, fit_scale(since, patients, cell, kinds)))
        else:
            fields.append(field_of(column, cells, kinds, patients, cell))
    return RowCoding(tuple(fields), np.array(follows, dtype=bool))


@dataclass(frozen=True, eq=False)
class RowModel:
    coding: RowCoding
    models: tuple[FieldModel, ...]

    def draw(self, known: Known, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The values, and their scores."""
        return _in_turn(self.coding, known, lambda at, setting: self.models[at].draw(setting, rng))


def fit_rows(
    coding: RowCoding, values: np.ndarray, known: Known, patients: np.ndarray, settings: Settings
) -> RowModel:
    models = []

    def learn(place: int, setting: Setting) -> np.ndarray:
        models.append(
            fit_field(coding.fields[place], values[:, place], setting, patients, settings)
        )
        return values[:, place]

    _in_turn(coding, known, learn)
    return RowModel(coding, tuple(models))


def _in_turn(
    coding: RowCoding, known: Known, settle: Callable[[int, Setting], np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    values = np.empty((len(known.kinds), len(coding.fields)))
    scores, labels = np.empty(values.shape, np.float32), list(known.labels)
    for place, field in enumerate(coding.fields):
        last, since, score, mean, jump, count, before = known.recalled[:, place].T
        age = np.arcsinh(since)
        # A value fades with time, which a line can follow only as a product.
        own = [score, mean, jump, age, score * age, np.log1p(count), mean / (count + 1)]
        own += [jump * (seen := np.fmax(count - 1, 0) / (count + 4)), seen]
        parts = [known.features, np.column_stack([np.log1p(known.kinds), *own]), scores[:, :place]]
        features = np.hstack(parts, dtype=np.float32)
        setting = Setting(features, known.kinds, labels, last, since, before)
        values[:, place] = settle(place, setting)
        scores[:, place] = field.scores(values[:, place], known.kinds)
        if field.labels is not None:
            labels = [*labels, values[:, place].astype(int)]
    return values, scores


def _follows(column: Column, time: Column, rows: pd.DataFrame) -> bool:
    if column.is_categorical or column.is_temporal != time.is_temporal:
        return False
    own = pd.Series(as_numbers(rows[column.name])).dropna()
    since = own - as_numbers(rows[time.name])[own.index]
    own_scatter, scatter = ((v - v.median()).abs().mean() for v in (own, since))
    ordered = own.nunique() > 20 and (since >= 0).mean() > 0.95 and scatter < own_scatter
    return bool(ordered or scatter < own_scatter / 2)
