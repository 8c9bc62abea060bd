"""Fidelity of single columns, and new rows, by SDMetrics.

Its reports drop a column that they cannot score, which would reward a candidate for leaving one
empty. So the columns are scored one by one, and such a column scores 0.
"""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from gatekeeper.cohort.clean import POOLED
from gatekeeper.evaluation.metrics.fidelity.pairs import column_pair_trends
from gatekeeper.evaluation.metrics.tables import present, tables
from gatekeeper.evaluation.trial import MetricValue, NotApplicable, Trial

_TOLERANCE = 0.01


def overall_quality(trial: Trial) -> MetricValue:
    return _mean([column_shapes(trial).value, column_pair_trends(trial).value])


def overall_diagnostic(trial: Trial) -> MetricValue:
    return _mean([data_validity(trial).value, data_structure(trial).value])


def column_shapes(trial: Trial) -> MetricValue:
    return _mean(trial.cached(_shapes))


def data_validity(trial: Trial) -> MetricValue:
    return _mean(trial.cached(_validities))


def data_structure(trial: Trial) -> MetricValue:
    from sdmetrics.single_table import TableStructure

    return _mean([TableStructure.compute(trial.split.train, trial.rows)])


def chi_squared(trial: Trial) -> MetricValue:
    """The library tests shares, not counts, so its p-value is near 1 for almost any candidate.
    The score is therefore 1 − Cramér's V of the same two sets of shares."""
    from sdmetrics.single_column import CSTest

    real, synthetic = tables(trial)
    p_values, effects = [], []
    for column in np.flatnonzero(real.categorical):
        sides = [real.levels(rows, column) for rows in (real.train, synthetic)]
        p_values.append(CSTest.compute(*(side.tolist() for side in sides)))
        size = max(side.max() for side in sides) + 1
        p, q = (np.bincount(side, minlength=size) / len(side) for side in sides)
        effects.append(np.sqrt(np.sum((p - q)[p + q > 0] ** 2 / (p + q)[p + q > 0]) / 2))
    if not p_values:
        raise NotApplicable("The table has no categorical column.")
    return MetricValue(float(np.mean(p_values)), max(1 - float(np.mean(effects)), 0))


def new_row_synthesis(trial: Trial) -> MetricValue:
    """Return the share of rows that match no real row: numbers to 1%, and all else exactly.

    |real − synthetic| ≤ t·|synthetic| holds when the signs agree and the difference of the
    logarithms lies between ln(1 − t) and ln(1 + t), which is a box around each synthetic row.
    """
    real, synthetic = tables(trial)
    below, above = np.log1p(-_TOLERANCE), np.log1p(_TOLERANCE)
    numeric = [column.type in ("integer", "number") for column in trial.split.schema.columns]
    points = np.zeros((len(real.train) + len(synthetic), 1 + sum(numeric)))
    groups = np.zeros(len(points), np.int64)
    for column, axis in enumerate(np.cumsum(numeric)):
        values = np.concatenate([real.train[:, column], synthetic[:, column]])
        codes = pd.factorize(np.sign(values) if numeric[column] else values)[0] + 1
        groups = pd.factorize(groups * (codes.max() + 1) + codes)[0]
        if numeric[column]:
            np.log(np.abs(values), out=points[:, axis], where=np.abs(values) > 0)
    points[len(real.train) :] += (below + above) / 2
    points[:, 0] = groups * 1e4  # far apart, so that the tree divides by them first
    known, asked = np.split(points, [len(real.train)])
    tree = KDTree(pd.DataFrame(known).drop_duplicates().to_numpy())
    distances, _ = tree.query(asked, p=np.inf, distance_upper_bound=(above - below) / 2 + 1e-12)
    new = float(np.isinf(distances).mean())
    return MetricValue(new, new)


def _mean(scores: list[float]) -> MetricValue:
    value = float(np.clip(np.mean(scores), 0, 1))
    return MetricValue(value, value)


def _shapes(trial: Trial) -> list[float]:
    from sdmetrics.single_column import KSComplement, TVComplement

    real, synthetic = tables(trial)
    sides = [real.scaled(rows) for rows in (real.train, synthetic)]
    scores = []
    for column, categorical in enumerate(real.categorical):
        first, second = (present(side[:, column]) for side in sides)
        if not len(first) or not len(second):
            scores.append(float(len(first) == len(second)))
        elif categorical:
            pooled = (np.minimum(codes, real.common[column]) for codes in (first, second))
            scores.append(TVComplement.compute(*pooled))
        else:
            scores.append(KSComplement.compute(first, second))
    return scores


def _validities(trial: Trial) -> list[float]:
    from sdmetrics.single_column import BoundaryAdherence, CategoryAdherence

    real, synthetic = tables(trial)
    scores = []
    for index, column in enumerate(trial.split.schema.columns):
        first, second = pd.Series(real.train[:, index]), pd.Series(synthetic[:, index])
        if second.isna().all():
            scores.append(float(first.isna().all()))
        elif column.is_categorical:
            # The label for pooled categories is put there on purpose.
            second = second.mask(trial.uncapped[column.name].to_numpy() == POOLED, first.min())
            scores.append(CategoryAdherence.compute(first.drop_duplicates(), second))
        else:
            scores.append(BoundaryAdherence.compute(first, second))
    return scores
