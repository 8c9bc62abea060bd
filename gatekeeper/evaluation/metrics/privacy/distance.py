"""Distance to the closest record (DCR) and nearest-neighbour distance ratio (NNDR).

The distance is Euclidean. Numbers are scaled to the training range; a different label, or a gap
against a value, adds 1 to its square.
"""

from dataclasses import dataclass

import numpy as np

from gatekeeper.evaluation.metrics.tables import (
    RealTables,
    pick,
    present,
    real_tables,
    sampled,
    tables,
)
from gatekeeper.evaluation.trial import MetricValue, NotApplicable, Split, Trial

QUERIES = 2000  # each is compared with every row of the other table
ONE_HOT_LEVELS = 48  # a column with more labels is compared code by code, to bound memory
BLOCK_CELLS = 4_000_000


@dataclass(frozen=True)
class _Points:
    coordinates: np.ndarray
    codes: np.ndarray
    owners: np.ndarray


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
    points = _points(real, rows, np.arange(len(rows)))
    return [
        _two_nearest(points, split.cached(_real_points), split.seed),
        split.cached(_real_search),
        _two_nearest(points, points, split.seed),
    ]


def _real_points(split: Split) -> _Points:
    real = split.cached(real_tables)
    return _points(real, real.train, split.train_patients)


def _real_search(split: Split) -> np.ndarray:
    points = split.cached(_real_points)
    return _two_nearest(points, points, split.seed)


def _points(real: RealTables, rows: np.ndarray, owners: np.ndarray) -> _Points:
    parts, codes = [np.zeros((len(rows), 1), np.float32)], []
    for column, values in enumerate(real.scaled(rows).T):
        gaps, size = np.isnan(values), len(real.labels[column]) + 2
        if not real.categorical[column]:
            known = present(real.train[:, column])
            centre = (known.mean() - real.low[column]) / real.span[column] if len(known) else 0
            part = np.column_stack([np.where(gaps, 0, np.clip(values - centre, -10, 10)), gaps])
            parts.append(part.astype(np.float32))
        elif size > ONE_HOT_LEVELS:
            codes.append(np.where(gaps, -1, values))
        else:
            corners = np.eye(size, dtype=np.float32) * np.float32(np.sqrt(0.5))
            parts.append(corners[np.where(gaps, -1, values).astype(int)])
    return _Points(np.hstack(parts), np.array(codes, np.int32).reshape(-1, len(rows)), owners)


def _two_nearest(queries: _Points, among: _Points, seed: int) -> np.ndarray:
    """Within one table, a row's own patient is no neighbour."""
    chosen = pick(len(queries.owners), QUERIES, seed)
    norms = np.einsum("ij,ij->i", among.coordinates, among.coordinates)
    blocks = min(len(chosen), 1 + len(chosen) * len(norms) // BLOCK_CELLS)
    found = []
    for block in np.array_split(chosen, blocks):
        asked = queries.coordinates[block]
        order = (-2 * asked) @ among.coordinates.T
        order += norms
        for ours, theirs in zip(queries.codes, among.codes, strict=True):
            order += ours[block, None] != theirs
        if queries is among:
            order[queries.owners[block, None] == among.owners] = np.inf
        distances = []
        for _ in range(2):
            nearest = order.argmin(axis=1)
            order[np.arange(len(block)), nearest] = np.inf
            # The product above only orders the rows: it is too coarse to give a copy exactly 0.
            squares = np.square(asked - among.coordinates[nearest], dtype=float).sum(axis=1)
            squares += (queries.codes[:, block] != among.codes[:, nearest]).sum(axis=0)
            distances.append(np.sqrt(squares))
        found.append(np.sort(np.column_stack(distances), axis=1))
    return np.vstack(found)
