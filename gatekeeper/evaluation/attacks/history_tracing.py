"""Tracing a patient by the codes and values of their whole history, which no summary holds.

A file that keeps how common each of thousands of codes is also keeps a little of who had them. A
patient's score is how much commoner their marks are in the file than in the population. As in
`tracing`, the half of the cohort that lacks the patient stands for the population.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from gatekeeper.cohort.cohort import PATIENT, Layout
from gatekeeper.evaluation.trial import Trial


def history_scores(trial: Trial, attacked: np.ndarray) -> np.ndarray | None:
    """Return a score for each of these patients, or None if no history has a mark."""
    real, made = trial.split.cohort, trial.synthetic
    patients = real.patient_count
    # By patient: one half of the cohort, the other, or the file.
    groups = np.append(np.random.default_rng(0).permutation(patients) % 2, [2] * made.patient_count)
    scale = made.patient_count / np.bincount(groups)[:2]
    total, count = np.zeros((2, patients))
    for table in real.history_tables:
        ours, theirs = real.rows[table.name], made.rows[table.name]
        whose = np.append(ours[PATIENT], theirs[PATIENT] + patients).astype(np.int64)
        for both in zip(_marks(table, ours), _marks(table, theirs), strict=True):
            marks, distinct = pd.factorize(np.concatenate(both))
            size = max(len(distinct), 1)
            holder, mark = np.divmod(pd.unique(whose * size + marks), size)
            held = np.bincount(groups[holder] * size + mark, minlength=3 * size).reshape(3, size)
            holder, mark = holder[holder < patients], mark[holder < patients]
            other = 1 - groups[holder]
            surplus = np.log((held[2, mark] + 1) / (held[other, mark] * scale[other] + 1))
            total += np.bincount(holder, surplus, patients)
            count += np.bincount(holder, minlength=patients)
    return (total / np.sqrt(count.clip(1)))[attacked] if count.any() else None


def _marks(table: Layout, rows: pd.DataFrame) -> Iterator[np.ndarray]:
    """Yield hashes by row: of each cell with its kind of row, and of all cells but the time."""
    kinds = pd.util.hash_array(rows[table.kind].to_numpy()) if table.kind else np.uint64(0)
    whole = np.zeros(len(rows), np.uint64)
    for name in table.own_schema.names:
        cells = pd.util.hash_array(rows[name].to_numpy())
        if name != table.time:
            whole = pd.util.hash_array(whole + cells)
        yield cells if name in (table.time, table.kind) else cells + np.uint64(3) * kinds
    yield whole
