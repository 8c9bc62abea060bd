"""Distance to the closest record (DCR) and nearest-neighbour distance ratio (NNDR).

The distance is Euclidean. Numbers are scaled to the training range; a different label, or a
missing value against a known one, adds 1 to its square.
"""

import numpy as np
import pandas as pd
from sklearn.neighbors import NearestNeighbors

from gatekeeper.evaluation.metrics.tables import (
    RealTables,
    pick,
    real_tables,
    sampled,
    tables,
)
from gatekeeper.evaluation.trial import MetricValue, NotApplicable, Split, Trial

QUERIES = 2000  # each is compared with every row of the other table
_AXES = 32  # of a column's labels
_SHORTLIST = 8


def dcr_5th(trial: Trial) -> MetricValue:
    return _distance(trial, [np.percentile(two[:, 0], 5) for two in trial.cached(_searches)])


def dcr_mean(trial: Trial) -> MetricValue:
    return _distance(trial, [two[:, 0].mean() for two in trial.cached(_searches)])


def nndr_5th(trial: Trial) -> MetricValue:
    figures = []
    for two in trial.cached(_searches):
        # A row that equals two real rows points at neither.
        ratios = np.divide(two[:, 0], two[:, 1], out=np.ones(len(two)), where=two[:, 1] > 0)
        figures.append(np.percentile(ratios, 5))
    return _reading(trial, figures, score=figures[0])


def _distance(trial: Trial, figures: list[float]) -> MetricValue:
    """0 for a copy, 0.5 when as far from patients as they are from each other, towards 1 beyond."""
    total = figures[0] + figures[1]
    return _reading(trial, figures, score=figures[0] / total if total else 0.5)


def _reading(trial: Trial, figures: list[float], score: float) -> MetricValue:
    value, real, synthetic = map(float, figures)
    details = {"real_real": real, "synthetic_synthetic": synthetic}
    cut = sampled(QUERIES, len(trial.rows), len(trial.split.train))
    return MetricValue(value, float(score), details, cut)


def _searches(trial: Trial) -> list[np.ndarray]:
    """Distances to the two nearest rows: synthetic to real, real to real, and within synthetic."""
    split = trial.split
    real, rows = tables(trial)
    if min(len(rows), len(np.unique(split.train_patients))) < 3:
        raise NotApplicable("There are too few rows to have two neighbours.")
    own = np.arange(len(rows))
    return [
        _two_nearest(split, rows, real.train),
        split.cached(_real_search),
        _two_nearest(split, rows, rows, own),
    ]


def _real_search(split: Split) -> np.ndarray:
    train = split.cached(real_tables).train
    return _two_nearest(split, train, train, split.train_patients)


def _two_nearest(
    split: Split, rows: np.ndarray, among: np.ndarray, owners: np.ndarray | None = None
) -> np.ndarray:
    """Within one table, which has `owners`, a row's own patient is no neighbour."""
    real, asked = split.cached(real_tables), pick(len(rows), QUERIES, split.seed)
    count = _SHORTLIST + (0 if owners is None else np.bincount(owners).max())
    search = NearestNeighbors(n_neighbors=min(count, len(among)), algorithm="brute")
    known, queries = np.split(_points(real, among, rows[asked]), [len(among)])
    found = search.fit(known).kneighbors(queries)[1]
    # The points only shortlist the rows: they are too coarse to give a copy exactly 0.
    squares = np.zeros(found.shape)
    for column, categorical in enumerate(real.categorical):
        ours = _centred(real, column, rows[asked, column])[:, None]
        theirs = _centred(real, column, among[found, column])
        apart = np.nan_to_num(ours) - np.nan_to_num(theirs)
        missing = np.isnan(ours) != np.isnan(theirs)
        squares += (apart != 0) | missing if categorical else apart**2 + missing
    if owners is not None:
        squares[owners[asked, None] == owners[found]] = np.inf
    return np.sqrt(np.sort(squares, axis=1)[:, :2])


def _centred(real: RealTables, column: int, values: np.ndarray) -> np.ndarray:
    if real.categorical[column]:
        return values
    return np.clip((values - real.means[column]) / real.span[column], -10, 10)


def _points(real: RealTables, *tables: np.ndarray) -> np.ndarray:
    """Each label gets an axis or, among many, a random direction, which is nearly as distinct."""
    parts = []
    for column, categorical in enumerate(real.categorical):
        values = _centred(real, column, np.concatenate([rows[:, column] for rows in tables]))
        missing = np.isnan(values)
        if categorical:
            codes, labels = pd.factorize(values, sort=True, use_na_sentinel=False)
            signs = np.random.default_rng(0).choice([-1, 1], (len(labels), _AXES)) / np.sqrt(_AXES)
            corners = np.sqrt(0.5) * (np.eye(len(labels)) if len(labels) <= _AXES else signs)
            parts.append(corners.astype(np.float32)[codes])
        else:
            axes = [np.nan_to_num(values), missing][: 1 + missing.any()]
            parts.append(np.column_stack(axes).astype(np.float32))
    return np.hstack(parts)
