"""Fidelity of pairs of columns, by SDMetrics's definitions, counted with NumPy over every row.

Unlike the library's defaults: no pair is skipped for being weakly related, both tables are cut at
the real bins, missing values are a bin, and a value out of range falls in an outer bin.
"""

from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from gatekeeper.evaluation.metrics.tables import RealTables, binned, crosstab, tables
from gatekeeper.evaluation.trial import MetricValue, NotApplicable, Trial

BINS = 10


@dataclass(frozen=True)
class _Pairs:
    trends: list[float] = field(default_factory=list)
    discrete: list[float] = field(default_factory=list)
    continuous: list[float] = field(default_factory=list)


def column_pair_trends(trial: Trial) -> MetricValue:
    return _mean(trial.cached(_pairs).trends, "columns")


def discrete_kl(trial: Trial) -> MetricValue:
    return _mean(trial.cached(_pairs).discrete, "categorical columns")


def continuous_kl(trial: Trial) -> MetricValue:
    return _mean(trial.cached(_pairs).continuous, "numeric columns")


def _mean(scores: list[float], kind: str) -> MetricValue:
    if not scores:
        raise NotApplicable(f"The table has fewer than two {kind}.")
    value = float(np.clip(np.mean(scores), 0, 1))
    return MetricValue(value, value, {"pairs": len(scores), "worst_pair": min(scores)})


def _pairs(trial: Trial) -> _Pairs:
    real, synthetic = tables(trial)
    sides = (real.train, synthetic)
    columns = range(synthetic.shape[1])
    cells = [[_cells(real, rows, column) for column in columns] for rows in sides]
    sizes = [max(side[column].max() for side in cells) + 1 for column in columns]
    numbers = [real.scaled(rows) for rows in sides]
    pairs = _Pairs()
    for a, b in combinations(columns, 2):
        expected, observed = (crosstab(side[a], side[b], (sizes[a], sizes[b])) for side in cells)
        held = (expected + observed) > 0
        expected, observed = expected[held], observed[held]
        if real.categorical[a] or real.categorical[b]:
            variation = np.abs(expected / expected.sum() - observed / observed.sum()).sum() / 2
            pairs.trends.append(1 - variation)
        else:
            first, second = (_correlation(side[:, a], side[:, b]) for side in numbers)
            pairs.trends.append(1 - abs(first - second) / 2)
            pairs.continuous.append(_kl_score(observed + 1e-5, expected + 1e-5))
        if real.categorical[a] and real.categorical[b]:
            pairs.discrete.append(_kl_score(observed, np.maximum(expected, 1e-6)))
    return pairs


def _cells(real: RealTables, rows: np.ndarray, column: int) -> np.ndarray:
    if real.categorical[column]:
        return real.levels(rows, column)
    edges = np.linspace(real.low[column], real.low[column] + real.span[column], BINS + 1)
    return binned(rows[:, column], edges[1:-1])


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Pearson's r over complete rows. A constant column relates to nothing."""
    complete = ~np.isnan(first + second)
    first, second = first[complete], second[complete]
    if len(first) < 2 or not np.ptp(first) or not np.ptp(second):
        return 0.0
    first, second = first - first.mean(), second - second.mean()
    return float(first @ second / np.sqrt((first @ first) * (second @ second)))


def _kl_score(observed: np.ndarray, expected: np.ndarray) -> float:
    """1 / (1 + KL(synthetic ‖ real))."""
    p, q = observed / observed.sum(), expected / expected.sum()
    return float(1 / (1 + p[p > 0] @ np.log(p[p > 0] / q[p > 0])))
