"""How much weaker the associations that nobody declared are in the file than in the real rows."""

import numpy as np
import pandas as pd

from gatekeeper.core.usefulness import Shrinkage
from gatekeeper.evaluation.metrics.tables import pick, tables
from gatekeeper.evaluation.metrics.usefulness.cells import head_count, safe_cells
from gatekeeper.evaluation.metrics.usefulness.shapes import by_relevance
from gatekeeper.evaluation.trial import Trial

MOST_COLUMNS = 60
MOST_LEVELS = 4  # of one column
MOST_ROWS = 50_000
CLEAR = 3  # standard errors; among many pairs, chance alone often reaches 2
WEAKEST, STRONG = 0.05, 0.3  # correlations
FEWEST = 3  # associations in a group, for a median to say anything


def shrinkage(trial: Trial) -> tuple[Shrinkage, ...]:
    """Of the correlations that are clear in the real rows, the share of each that the file keeps.

    Numbers are ranked, and a category gives a yes-or-no column for each of its commonest levels.
    """
    split, (real, synthetic) = trial.split, tables(trial)
    cells, names = split.cached(safe_cells), split.schema.names
    terms = [
        (column, code)
        for column in by_relevance(trial)[:MOST_COLUMNS]
        for code in (
            _levels(min(real.common[column], cells[column].count))
            if real.categorical[column]
            else [None]
        )
    ]
    if len(terms) < 2:
        return ()
    held, made = (
        _columns(rows[pick(len(rows), MOST_ROWS, split.seed)], terms)
        for rows in (real.train, synthetic)
    )
    before, after = held.corr().to_numpy(), made.corr().fillna(0).to_numpy()
    known = held.notna().to_numpy(float)
    patients = known.T @ known * head_count(split.train_patients) / len(real.train)

    owners = np.array([names[column] for column, _ in terms])
    undeclared = np.triu(owners[:, None] != owners)
    for analysis in split.schema.analyses:
        inside = np.isin(owners, analysis.columns)
        undeclared &= ~np.outer(inside, inside)
    strength = np.nan_to_num(np.abs(before))
    clear = undeclared & (strength * np.sqrt(patients) > CLEAR) & (strength >= WEAKEST)
    found = []
    for strong in (False, True):
        group = clear & ((strength >= STRONG) == strong)
        if group.sum() >= FEWEST:
            low, median = np.quantile(after[group] / before[group], [0.1, 0.5])
            found.append(
                Shrinkage(strong=strong, associations=group.sum(), median=median, lowest_tenth=low)
            )
    return tuple(found)


def _levels(count: int) -> range:
    return range(1 if count == 2 else min(count, MOST_LEVELS))


def _columns(rows: np.ndarray, terms: list[tuple[int, int | None]]) -> pd.DataFrame:
    columns = {}
    for index, (column, code) in enumerate(terms):
        values = pd.Series(rows[:, column])
        columns[index] = values.rank() if code is None else (values == code).where(values.notna())
    return pd.DataFrame(columns, dtype=float)
