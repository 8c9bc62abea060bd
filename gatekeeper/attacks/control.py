"""The control: a leak planted in this very table, to show that the gate can see one here."""

from dataclasses import replace

import numpy as np
import pandas as pd

from gatekeeper.attacks.findings import screen
from gatekeeper.attacks.views import cleaned_cohort, domains
from gatekeeper.core.record import Control
from gatekeeper.core.schema import Column, Schema
from gatekeeper.data.clean import as_numbers, clean, from_numbers
from gatekeeper.measuring.comparison import Comparison, RealData

_JITTER = 0.05
_MARKS = 4


def run_control(real_data: RealData, share: float = 0.1) -> Control:
    """Screen a file with this share of the patients, slightly jittered, among meaningless rows.

    Where most patients have a twin, a copy of their row says next to nothing about them, so there
    is no such leak to plant. They are then given made-up measurements that tell them apart.
    """
    leak = "jittered_copies"
    if _share_with_a_twin(real_data) > 0.5:
        leak, real_data = "marked_copies", _marked(real_data)
    findings = screen(Comparison(real_data=real_data, rows=_planted(real_data, share)))
    return Control(leak=leak, share=share, findings=findings)


def jittered(
    frame: pd.DataFrame, schema: Schema, size: float, rng: np.random.Generator
) -> pd.DataFrame:
    """Numbers and dates moved by normal noise of `size` standard deviations."""
    moved = frame.copy()
    for column in schema.columns:
        if not column.is_categorical and frame[column.name].notna().any():
            numbers = as_numbers(frame[column.name])
            noise = rng.normal(0, size * np.nanstd(numbers), len(numbers))
            moved[column.name] = from_numbers(numbers + noise, column)
    return moved


def _share_with_a_twin(real_data: RealData) -> float:
    """Of the patients, those whose every row is some other patient's too."""
    cohort = real_data.cached(cleaned_cohort)
    holders = pd.Series(cohort.patients).groupby(cohort.rows.fingerprints()).transform("nunique")
    return float((holders > 1).groupby(cohort.patients).all().mean())


def _marked(real_data: RealData) -> RealData:
    rng, schema = np.random.default_rng(real_data.seed), real_data.schema
    marks = [Column(name=f" mark {number}", type="number") for number in range(_MARKS)]
    train, holdout = (
        side.assign(**{mark.name: rng.normal(size=len(side)).round(2) for mark in marks})
        for side in (real_data.train, real_data.holdout)
    )
    schema = schema.model_copy(update={"columns": (*schema.columns, *marks)})
    return replace(real_data, schema=schema, train=train, holdout=holdout)


def _planted(real_data: RealData, share: float) -> pd.DataFrame:
    """The other rows take each cell from a different training row, so they belong to no one."""
    rng = np.random.default_rng(real_data.seed)
    schema, patients = real_data.schema, np.unique(real_data.train_patients)
    chosen = rng.choice(patients, int(np.ceil(share * len(patients))), replace=False)
    exposed = np.isin(real_data.train_patients, chosen)
    positions = np.arange(len(exposed))
    rows = pd.DataFrame(
        {
            name: real_data.train[name].to_numpy()[
                np.where(exposed, positions, rng.permutation(positions))
            ]
            for name in schema.names
        }
    )
    return clean(jittered(rows, schema, _JITTER, rng), schema, real_data.cached(domains)).rows
