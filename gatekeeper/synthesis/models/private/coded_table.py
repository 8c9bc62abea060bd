"""What the private models share: the patients' rows as levels, and the way back to a table.

Two tables are neighbours if one has one patient more than the other, with however many rows. Only
the columns' names and types, and what a person declared, are public.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gatekeeper.core.errors import GatekeeperError
from gatekeeper.core.schema import Column
from gatekeeper.synthesis.models.job import Job, Sample
from gatekeeper.synthesis.models.private import noise
from gatekeeper.synthesis.models.private.account import Account, sigma_for
from gatekeeper.synthesis.models.private.noisy_histograms import (
    Coding,
    NoisyHistograms,
    learn_categories,
)
from gatekeeper.synthesis.models.private.numbers import learn_numbers

COUNT_SHARE = 0.02  # of the budget, for the number of patients and again for the number of rows
# Planned for the columns' domains. A numeric column can take twice what was planned for it, so
# the upper end must stay under a half; what is not used goes to the model.
DOMAIN_SHARES = (0.08, 0.4)
WANTED_NOISE = 1 / 500  # of the number of patients, on each count of the domain step
TARGET_WEIGHT = 3  # nothing is useful if the outcome's classes are lost
THRESHOLDED = 3  # the most histograms with unlisted keys that one column takes
FEWEST_ROWS = 30  # a tiny cohort's noisy count can be negative


@dataclass(frozen=True)
class CodedTable:
    # Private: only a mechanism that has been paid for may read these two, or their length.
    levels: np.ndarray  # rows × columns, each patient's rows together
    starts: np.ndarray  # each patient's first row
    # Public or noisy.
    codings: tuple[Coding, ...]
    target: int
    rows_per_patient: int
    noisy_patients: int
    noisy_rows: int
    analyses: tuple[tuple[int, ...], ...] = ()  # the columns of each declared one

    @property
    def rows_held(self) -> np.ndarray:
        """How many rows each patient has. Private."""
        return np.diff(self.starts, append=len(self.levels))


Model = Callable[[CodedTable, Account, Job, int], np.ndarray]


def synthesise(job: Job, model: Model) -> Sample:
    """Prepare the cohort, then let the model spend what is left on so many rows of levels."""
    if job.budget is None:
        raise GatekeeperError("A private model was given no privacy budget.")
    account = Account(job.budget)
    cohort = prepare(job, account, job.budget.rows_per_patient)
    levels = model(cohort, account, job, cohort.noisy_rows if job.rows is None else job.rows)
    rng = np.random.default_rng([job.seed, 1])
    codings = dict(zip(job.schema.names, cohort.codings, strict=True))
    rows = {
        name: coding.decode(levels[:, place], rng)
        for place, (name, coding) in enumerate(codings.items())
    }
    return Sample(pd.DataFrame(rows), {name: coding.domain for name, coding in codings.items()})


def prepare(job: Job, account: Account, rows_per_patient: int) -> CodedTable:
    kept, starts = cap_rows(job.patients, rows_per_patient)
    table = job.train.iloc[kept]

    count_rho = COUNT_SHARE * account.total
    patients = rows = account.count(np.array([len(starts)]), count_rho)[0]
    if rows_per_patient > 1:
        rows = account.count(np.array([len(kept)]), count_rho, rows_per_patient)[0]
    noisy_patients = max(int(patients), FEWEST_ROWS)

    columns = job.schema.columns
    weights = [_weight(column, job.schema.focus) for column in columns]
    planned = sum(w * (1 if c.is_categorical else 3) for c, w in zip(columns, weights, strict=True))
    wanted = planned / (2 * (WANTED_NOISE * noisy_patients) ** 2)
    price = float(np.clip(wanted / account.total, *DOMAIN_SHARES)) * account.total / planned
    delta = account.total_delta / (THRESHOLDED * len(columns) + 1)

    codings: list[Coding] = []
    for column, weight in zip(columns, weights, strict=True):
        histograms = NoisyHistograms(
            account, weight * price, delta, job.smallest_cell, patients, sigma_for(count_rho)
        )
        learn = learn_categories if column.is_categorical else learn_numbers
        codings.append(learn(column, table[column.name].iloc[starts], histograms))
    encoded = [coding.encode(table[c.name]) for c, coding in zip(columns, codings, strict=True)]
    return CodedTable(
        levels=np.column_stack(encoded),
        starts=starts,
        codings=tuple(codings),
        target=job.schema.names.index(job.schema.focus),
        rows_per_patient=rows_per_patient,
        noisy_patients=noisy_patients,
        noisy_rows=max(int(rows), noisy_patients),
        analyses=tuple(tuple(map(job.schema.names.index, a.columns)) for a in job.schema.analyses),
    )


def cap_rows(patients: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """A random choice of each patient's rows, and where each patient starts among those."""
    order = np.lexsort((noise.uniform(len(patients)), patients))
    grouped = patients[order]
    place = np.arange(len(order)) - np.searchsorted(grouped, grouped)
    return order[place < most], np.flatnonzero(place[place < most] == 0)


def _weight(column: Column, target: str) -> float:
    return TARGET_WEIGHT if column.name == target else 1
