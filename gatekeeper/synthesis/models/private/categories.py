"""A categorical column's labels: the declared ones, or those that many patients hold."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gatekeeper.cohort.clean import POOLED
from gatekeeper.core.schema import Column, Domain
from gatekeeper.synthesis.models.private.noisy_histograms import NoisyHistograms

MOST_LABELS = 100
GAP_KEY, LABEL_KEY = "-", "+"  # prefixes, so that no label can pass for a gap


@dataclass(frozen=True)
class Categories:
    labels: tuple[str | None, ...]  # the most common first; None is a gap
    weights: np.ndarray

    @property
    def domain(self) -> Domain:
        return Domain(categories=tuple(label for label in self.labels if label is not None))

    def groups(self, most: int) -> np.ndarray:
        return np.minimum(np.arange(len(self.labels)), most - 1)

    def encode(self, values: pd.Series) -> np.ndarray:
        """A value without a level counts as pooled, or else as the most common one."""
        levels = {label: level for level, label in enumerate(self.labels) if label is not None}
        codes = values.map(levels).to_numpy(dtype=float, na_value=levels.get(POOLED, 0))
        gap = self.labels.index(None) if None in self.labels else 0
        return np.where(values.isna(), gap, codes).astype(np.int64)

    def decode(self, levels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return np.array(self.labels, dtype=object)[levels]


def learn_categories(column: Column, values: pd.Series, histograms: NoisyHistograms) -> Categories:
    if column.public.categories is not None:
        counts = _count_declared(column.public.categories, values, histograms)
    else:
        counts = _count_common(column, values, histograms)
    counts = counts or {None: 1.0}  # nothing could be learnt, so the column stays empty
    labels = sorted(counts, key=counts.__getitem__, reverse=True)
    return Categories(tuple(labels), np.array([counts[label] for label in labels]))


def _count_declared(
    declared: tuple[str, ...], values: pd.Series, histograms: NoisyHistograms
) -> dict[str | None, float]:
    labels = list(dict.fromkeys(declared))
    codes = pd.Index(labels, dtype=object).get_indexer(values)
    codes[values.isna().to_numpy()] = len(labels)
    noisy = histograms.histogram(codes[codes >= 0], len(labels) + 1)
    floor = histograms.sigma / max(len(labels), 1)  # every declared label stays possible
    counts: dict[str | None, float] = dict(zip(labels, np.maximum(noisy[:-1], floor), strict=True))
    if noisy[-1] >= histograms.enough():
        counts[None] = noisy[-1]
    return counts


def _count_common(
    column: Column, values: pd.Series, histograms: NoisyHistograms
) -> dict[str | None, float]:
    keys = [GAP_KEY if pd.isna(value) else LABEL_KEY + value for value in values]
    common, noisy = (part[:MOST_LABELS] for part in histograms.common(np.array(keys, dtype=object)))
    labels = [None if key == GAP_KEY else key.removeprefix(LABEL_KEY) for key in common]
    counts = dict(zip(labels, noisy, strict=True))
    if column.type != "boolean" and (rest := histograms.remainder(noisy)):
        counts[POOLED] = counts.get(POOLED, 0) + rest
    return counts
