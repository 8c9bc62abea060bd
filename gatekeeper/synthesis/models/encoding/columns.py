"""How one column becomes numbered fields, and how it is rebuilt from them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gatekeeper.core.schema import Column
from gatekeeper.synthesis.models.encoding.relations import Term, predict
from gatekeeper.synthesis.models.encoding.scale import Grid, Scale

MANY_LABELS = 40  # above this, a column is a code list such as ICD


@dataclass(frozen=True, eq=False)
class Labels:
    name: str
    labels: np.ndarray  # by code; a gap is the label None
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
    gap_field: int | None  # None when the column has no gaps

    def decode(self, matrix: np.ndarray, earlier: Mapping[str, np.ndarray]) -> np.ndarray:
        grid = self.scale.grid
        scores = np.zeros(len(matrix)) if self.field is None else matrix[:, self.field]
        values = self.scale.decode(scores)
        if self.terms:
            values = grid.round(values + grid.round(predict(self.terms, earlier)))
        values = np.clip(values, *self.limits)
        if self.gap_field is not None:
            values[matrix[:, self.gap_field] == 1] = np.nan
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
