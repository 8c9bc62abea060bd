"""The noisy questions that are asked about one column, and the labels that their answers give."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd

from gatekeeper.cohort.clean import POOLED
from gatekeeper.core.schema import Column, Domain
from gatekeeper.synthesis.models.private.account import Account, sigma_for

MARGIN = 4.5  # standard deviations by which a noisy count must clear the smallest cell


@dataclass(frozen=True)
class NoisyHistograms:
    """Histograms over one row of each patient, all at the same price."""

    account: Account
    rho: float
    delta: float
    smallest_cell: int
    patients: float  # a noisy count
    patients_sigma: float

    @property
    def sigma(self) -> float:
        return sigma_for(self.rho)

    def common(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Count keys that nobody has listed; only the common ones are named."""
        return self.account.common_keys(keys, self.rho, self.delta, self.smallest_cell)

    def histogram(self, codes: np.ndarray, size: int) -> np.ndarray:
        """Count codes from a public list."""
        return self.account.count(np.bincount(codes, minlength=size), self.rho)

    def enough(self, terms: int | np.ndarray = 1) -> float | np.ndarray:
        """What a sum of so many noisy counts must reach to stand for a full cell of patients."""
        return self.smallest_cell + MARGIN * self.sigma * np.sqrt(terms)

    def remainder(self, counts: np.ndarray) -> float:
        """How many patients these noisy counts leave out, or 0 if that could be noise."""
        rest = self.patients - counts.sum()
        sigma = math.hypot(self.patients_sigma, self.sigma * math.sqrt(len(counts)))
        return float(rest) if rest >= self.smallest_cell + MARGIN * sigma else 0.0


class Coding(Protocol):
    """Maps a column to levels 0, 1, 2, … and back. It holds only public or noisy facts."""

    @property
    def domain(self) -> Domain: ...

    @property
    def weights(self) -> np.ndarray:
        """Each level's noisy count, above zero."""

    def groups(self, most: int) -> np.ndarray:
        """Each level's group, when the levels are merged into at most so many."""

    def encode(self, values: pd.Series) -> np.ndarray: ...

    def decode(self, levels: np.ndarray, rng: np.random.Generator) -> np.ndarray: ...


MOST_LABELS = 100
MISSING_KEY, LABEL_KEY = "-", "+"  # prefixes, so that no label can pass for a missing value


@dataclass(frozen=True)
class Categories:
    labels: tuple[str | None, ...]  # the most common first; None is a missing value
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
        missing = self.labels.index(None) if None in self.labels else 0
        return np.where(values.isna(), missing, codes).astype(np.int64)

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
    keys = [MISSING_KEY if pd.isna(value) else LABEL_KEY + value for value in values]
    common, noisy = (part[:MOST_LABELS] for part in histograms.common(np.array(keys, dtype=object)))
    labels = [None if key == MISSING_KEY else key.removeprefix(LABEL_KEY) for key in common]
    counts = dict(zip(labels, noisy, strict=True))
    if column.type != "boolean" and (rest := histograms.remainder(noisy)):
        counts[POOLED] = counts.get(POOLED, 0) + rest
    return counts
