"""A table's columns as the standardised features from which figures and batteries are built."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from gatekeeper.cohort.clean import POOLED, as_numbers, bounds_on_grid, learn_domains
from gatekeeper.core.schema import Schema

_MOST_LEVELS = 16  # of one column
_RAREST, _ENOUGH_ROWS = 0.01, 100  # a flag needs this share of the rows on each side, or so many
_FEW_VALUES = 5
_SKEWED = 1
_THRESHOLDS = (0.5, 0.1, 0.25, 0.75, 0.9)

Form = Literal["level", "number", "curvature", "threshold", "missing"]


@dataclass(frozen=True, eq=False)
class Feature:
    column: str
    form: Form
    common: bool = True  # a level is the commonest, and a threshold is the median
    label: str | None = None
    # A number is read off the line through these points, and so stays within the first and last.
    points: tuple[np.ndarray, np.ndarray] | None = None
    above: float | None = None
    centre: float = 0
    unit: float = 1

    def raw(self, rows: pd.DataFrame) -> np.ndarray:
        """Return the feature of each row, and NaN where the column has no value."""
        values = rows[self.column]
        if self.form == "missing":
            return values.isna().to_numpy(float)
        if self.label is not None:
            cells = values.to_numpy()
            return np.where(pd.isna(cells), np.nan, cells == self.label)
        numbers = as_numbers(values)
        if self.points:
            return np.interp(numbers, *self.points)
        return np.where(np.isnan(numbers), np.nan, numbers > self.above)

    def of(self, rows: pd.DataFrame) -> np.ndarray:
        """Return it in real standard deviations from the real mean, where a missing value lies."""
        return np.nan_to_num((self.raw(rows) - self.centre) / self.unit).astype(np.float32)


def features_of(
    schema: Schema, rows: pd.DataFrame, patients: np.ndarray, cell: int
) -> list[Feature]:
    """List the features of real rows. Numbers are capped as they are in a released file."""
    domains, found = learn_domains(rows, patients, schema, cell), []
    rarest = min(_RAREST, _ENOUGH_ROWS / len(rows))
    for column in schema.columns:
        name, domain = column.name, domains[column.name]
        offered = [Feature(name, "missing")]
        if column.is_categorical:
            labels = [label for label in domain.categories or () if label != POOLED]
            offered += [
                Feature(name, "level", not place, label)
                for place, label in enumerate(labels[: min(len(labels) - 1, _MOST_LEVELS)])
            ]
        elif domain.low is not None:
            offered += _of_number(name, rows, np.array(bounds_on_grid(column, domain)))
        for feature in offered:
            values = feature.raw(rows)
            centre, unit = np.nanmean(values), np.nanstd(values)
            if unit > 0 and (feature.points or rarest <= centre <= 1 - rarest):
                found.append(replace(feature, centre=centre, unit=unit))
    return found


def _of_number(name: str, rows: pd.DataFrame, bounds: np.ndarray) -> Iterator[Feature]:
    yield (line := Feature(name, "number", points=(bounds, bounds)))
    values = line.raw(rows)
    values = values[~np.isnan(values)]
    if len(distinct := np.unique(values)) <= 2:
        return
    # What bends a skewed number's effect is like its rank or logarithm, and otherwise a square.
    shares = np.linspace(0, 1, 21)
    knots, first = np.unique(np.quantile(values, shares), return_index=True)
    standard = (knots - values.mean()) / values.std()
    skewed = abs(np.mean(((values - values.mean()) / values.std()) ** 3)) > _SKEWED
    yield Feature(name, "curvature", points=(knots, shares[first] if skewed else standard**2))
    if len(distinct) > _FEW_VALUES:
        cuts = dict.fromkeys(np.quantile(values, _THRESHOLDS, method="lower"))
        yield from (Feature(name, "threshold", not i, above=cut) for i, cut in enumerate(cuts))
