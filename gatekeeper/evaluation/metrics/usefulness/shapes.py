"""Distributions and associations, for the report's plots."""

from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats.contingency import association

from gatekeeper.cohort.clean import POOLED
from gatekeeper.core.usefulness import Associations, Distribution
from gatekeeper.evaluation.metrics.tables import crosstab, real_tables, tables
from gatekeeper.evaluation.metrics.usefulness.cells import OTHERS, ShownCells, safe_cells
from gatekeeper.evaluation.trial import Split, Trial

MOST_ASSOCIATED = 25


def distributions(trial: Trial) -> tuple[Distribution, ...]:
    """Shares are of all rows, so with the share of gaps they add up to 1."""
    split = trial.split
    real, synthetic = tables(trial)
    found = []
    for column, cells in split.cached(safe_cells).items():
        values, name = synthetic[:, column], split.schema.names[column]
        if cells.labels:
            cells = _with_the_files_rest(cells, trial.uncapped[name])
        held = _shares(cells.shown(real.train[:, column]), cells)
        # A candidate that copies its training rows would show their few gaps.
        gaps_shown = np.isnan(values).sum() >= split.smallest_cell
        codes = cells.of(values)
        made = _shares(codes if gaps_shown else np.where(codes == 0, cells.largest, codes), cells)
        found.append(
            Distribution(
                column=name,
                **_moments(split, column, values),
                categories=cells.labels,
                edges=cells.edges,
                real=held[1:],
                synthetic=made[1:],
                real_missing=held[0] if cells.gaps_shown else None,
                synthetic_missing=made[0] if gaps_shown else None,
            )
        )
    return tuple(found)


def associations(trial: Trial) -> Associations | None:
    """Cramér's V between the cells, for the target and the columns most related to it."""
    split = trial.split
    real, synthetic = tables(trial)
    cells = split.cached(safe_cells)
    columns = sorted(by_relevance(trial)[:MOST_ASSOCIATED])
    if len(columns) < 2:
        return None

    def matrix(rows: np.ndarray) -> tuple[tuple[float, ...], ...]:
        coded = [cells[column].shown(rows[:, column]) for column in columns]
        strengths = np.eye(len(columns))
        for a, b in combinations(range(len(columns)), 2):
            # Two decimals, as an exact figure would give away the counts of a small table.
            strengths[a, b] = strengths[b, a] = round(_cramers_v(coded[a], coded[b]), 2)
        return tuple(map(tuple, strengths.tolist()))

    names = tuple(split.schema.names[column] for column in columns)
    return Associations(columns=names, real=matrix(real.train), synthetic=matrix(synthetic))


def by_relevance(trial: Trial) -> list[int]:
    """The columns that may be shown, those most associated with the target first."""
    real, _ = tables(trial)
    target = real.quantile_levels(real.train, real.target, bins=5, most=10)
    strength = {
        column: _cramers_v(cells.shown(real.train[:, column]), target)
        for column, cells in trial.split.cached(safe_cells).items()
    }
    return sorted(strength, key=lambda column: (column != real.target, -strength[column]))


def _with_the_files_rest(cells: ShownCells, labels: pd.Series) -> ShownCells:
    """The file's other labels get a cell, called POOLED only if that is what the file calls them.

    A private model pools by its own noisy counts, and may keep a rare label that was declared.
    """
    named = tuple(label for label in cells.labels if label not in (POOLED, OTHERS))
    rest = set(labels.dropna().unique()) - set(named)
    if not rest or cells.labels[-1] == OTHERS:
        return cells
    return replace(cells, labels=(*named, POOLED if rest == {POOLED} else OTHERS))


def _moments(split: Split, column: int, synthetic: np.ndarray) -> dict[str, Any]:
    """Return a number's means and standard deviations, with a cell's extremes capped."""
    sides = {"real": split.cached(real_tables).train[:, column], "synthetic": synthetic}
    found, decimals, cell = {}, None, split.smallest_cell
    for side, values in sides.items():
        values = np.sort(values[~np.isnan(values)])
        if split.schema.columns[column].type not in ("integer", "number") or len(values) < 4 * cell:
            break
        values = np.clip(values, values[cell - 1], values[-cell])
        decimals = 1 - int(np.floor(np.log10(values.std() or 1))) if decimals is None else decimals
        found[f"{side}_moments"] = round(values.mean(), decimals), round(values.std(), decimals)
    return found


def _shares(coded: np.ndarray, cells: ShownCells) -> tuple[float, ...]:
    return tuple((np.bincount(coded, minlength=cells.count + 1) / len(coded)).tolist())


def _cramers_v(first: np.ndarray, second: np.ndarray) -> float:
    counts = crosstab(first, second, (first.max() + 1, second.max() + 1))
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    return float(association(counts)) if min(counts.shape) > 1 else 0.0
