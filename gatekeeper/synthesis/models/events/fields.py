"""One column of a linked table: its cells as numbers, and the model that draws them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gatekeeper.cohort.clean import as_numbers, from_numbers
from gatekeeper.core.schema import Column
from gatekeeper.synthesis.models.events.codes import FEW_KINDS
from gatekeeper.synthesis.models.events.examples import Examples, Settings, by_group
from gatekeeper.synthesis.models.events.labels import LabelModel, fit_labels, telling_group
from gatekeeper.synthesis.models.events.numbers import ScoreModel, fit_scores
from gatekeeper.synthesis.models.events.scale import NumberScale, fit_scale

_FEW_VALUES = 8  # a column of numbers with no more is drawn like labels
_OWN_MODELS, _OWN_MODEL_ROWS = 10, 1000  # kinds with a model of their own; the others share one
_OTHER_KINDS = -1
_OFFERS = 6
_HABIT = 0.3  # the share of values that must follow from the last one for that to be a way
# The ways in which a number comes about. An age is the last one plus the time since, and
# one result may be listed under two names.
_MISSING, _FRESH, _REPEATED, _AGED, _LISTED_TWICE = range(5)


@dataclass(frozen=True, eq=False)
class Field:
    """Labels are numbered from 1, the commonest first. Numbers have a scale a kind of row."""

    column: Column
    labels: pd.Index | None
    scale: NumberScale | None = None

    def encode(self, cells: pd.Series) -> np.ndarray:
        if self.labels is None:
            return as_numbers(cells)
        return self.labels.get_indexer(cells.to_numpy()) + 1.0

    def decode(self, values: np.ndarray) -> np.ndarray:
        if self.labels is None:
            return from_numbers(values, self.column)
        missing = None if self.column.is_categorical else np.nan
        return np.array([missing, *self.labels], dtype=self.labels.dtype)[values.astype(int)]

    def scores(
        self, values: np.ndarray, kinds: np.ndarray, within: np.ndarray | None = None
    ) -> np.ndarray:
        """The values as features, of about unit size."""
        if self.labels is not None:
            if self.column.is_categorical:
                return np.log(np.where(values > 0, values, 0.5))
            return np.append(np.nan, self.labels.argsort().argsort())[values.astype(int)]
        if self.scale is None:
            return np.full(len(values), np.nan)
        return self.scale.scores(values, 0.5 if within is None else within, kinds)


def field_of(
    column: Column, cells: pd.Series, kinds: np.ndarray, patients: np.ndarray, cell: int
) -> Field:
    counts = cells.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    if column.is_categorical:
        return Field(column, counts.index.astype(object))
    if len(counts) <= _FEW_VALUES and not column.is_temporal:
        return Field(column, counts.index.astype(float))
    return Field(column, None, fit_scale(as_numbers(cells), patients, cell, kinds))


@dataclass(frozen=True, eq=False)
class Setting:
    """What is known of some rows when one of their cells is drawn."""

    features: np.ndarray
    kinds: np.ndarray
    labels: list[np.ndarray]  # the labels known so far, any of which may all but settle this one
    last: np.ndarray  # this column's last value in a row of the same kind
    elapsed: np.ndarray  # since then
    before: np.ndarray  # the first cell of the row just before, in the same visit

    @property
    def expected(self) -> dict[int, np.ndarray]:
        """By way, the value that it gives."""
        aged = np.where(self.elapsed != 0, self.last + self.elapsed, np.nan)
        return {_AGED: aged, _REPEATED: self.last, _LISTED_TWICE: self.before}

    @property
    def groupings(self) -> list[np.ndarray]:
        last = np.clip(np.nan_to_num(self.last, nan=-1) + 1, 0, 10_000).astype(int)
        return [self.kinds, *self.labels, last]


@dataclass(frozen=True, eq=False)
class FieldModel:
    field: Field
    choice: LabelModel  # the label, or the way in which the number comes about
    grouping: int
    numbers: dict[int, ScoreModel]  # by kind, or _OTHER_KINDS

    def draw(self, setting: Setting, rng: np.random.Generator) -> np.ndarray:
        groups = _groupings(self.field, setting)[self.grouping]
        chosen = self.choice.draw(setting.features, groups, rng)
        if self.field.labels is not None:
            return chosen.astype(float)
        ways = setting.expected
        values = np.select([chosen == way for way in ways], list(ways.values()), np.nan)
        fresh = np.flatnonzero((chosen != _MISSING) & np.isnan(values))
        kinds = setting.kinds[fresh]
        for kind, rows in by_group(np.where(np.isin(kinds, [*self.numbers]), kinds, _OTHER_KINDS)):
            if self.field.scale and kind in self.numbers:
                scores = self.numbers[kind].draw(setting.features[fresh[rows]], rng)
                values[fresh[rows]] = self.field.scale.numbers(scores, kinds[rows])
        return values


def fit_field(
    field: Field, values: np.ndarray, setting: Setting, patients: np.ndarray, settings: Settings
) -> FieldModel:
    examples = Examples(setting.features, patients)
    chosen = values.astype(int) if field.labels is not None else _ways(values, setting)
    groupings = _groupings(field, setting)
    grouping = telling_group(chosen, groupings, patients)
    choice = fit_labels(chosen, groupings[grouping], examples, settings, _OFFERS)
    numbers: dict[int, ScoreModel] = {}
    if field.labels is None:
        within = np.random.default_rng(settings.seed).random(len(values))
        scores = field.scores(values, setting.kinds, within)
        fresh = (chosen == _FRESH) & ~np.isnan(scores)
        counts = pd.Series(setting.kinds[fresh]).value_counts()
        own = counts[counts >= _OWN_MODEL_ROWS].index[
            : _OWN_MODELS * (len(counts) <= 2 * FEW_KINDS)
        ]
        rows = np.flatnonzero(fresh)
        groups = np.where(np.isin(setting.kinds[rows], own), setting.kinds[rows], _OTHER_KINDS)
        for kind, part in by_group(groups):
            numbers[kind] = fit_scores(scores[rows[part]], examples.take(rows[part]), settings)
    return FieldModel(field, choice, grouping, numbers)


def _groupings(field: Field, setting: Setting) -> list[np.ndarray]:
    if field.labels is not None:
        return setting.groupings
    return [2 * groups + np.isnan(setting.last) for groups in (setting.kinds, *setting.labels)]


def _ways(values: np.ndarray, setting: Setting) -> np.ndarray:
    ways = np.where(np.isnan(values), _MISSING, _FRESH)
    for way, expected in setting.expected.items():
        comparable, follows = ~np.isnan(values - expected), np.abs(values - expected) < 1e-9
        share = np.bincount(setting.kinds, follows) / (np.bincount(setting.kinds, comparable) + 1)
        ways[follows & (share[setting.kinds] >= _HABIT)] = way
    return ways
