"""The control: a leak planted in this very table, to show that the gate can see one here."""

import numpy as np
import pandas as pd

from gatekeeper.cohort.clean import as_numbers, clean, from_numbers
from gatekeeper.core.record import Control
from gatekeeper.core.schema import Column, Schema
from gatekeeper.evaluation.attacks.findings import screen
from gatekeeper.evaluation.attacks.views import cleaned_cohort, domains
from gatekeeper.evaluation.trial import Split, Trial

_JITTER = 0.05
_MARKS = 4


def run_control(split: Split, share: float = 0.1) -> Control:
    """Screen a file with this share of the patients, slightly jittered, among meaningless rows.

    Where most patients have a twin, a copy of their row says next to nothing about them, so there
    is no such leak to plant. They are then given made-up measurements that tell them apart.
    """
    leak = "jittered_copies"
    if _share_with_a_twin(split) > 0.5:
        leak, split = "marked_copies", _marked(split)
    findings = screen(Trial.from_rows(split, _planted(split, share)))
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


def _share_with_a_twin(split: Split) -> float:
    """Of the patients, those whose every row is some other patient's too."""
    cohort = split.cached(cleaned_cohort)
    holders = pd.Series(cohort.patients).groupby(cohort.rows.fingerprints()).transform("nunique")
    return float((holders > 1).groupby(cohort.patients).all().mean())


def _marked(split: Split) -> Split:
    rng, schema = np.random.default_rng(split.seed), split.schema
    marks = [Column(name=f" mark {number}", type="number") for number in range(_MARKS)]
    train, holdout = (
        side.assign(**{mark.name: rng.normal(size=len(side)).round(2) for mark in marks})
        for side in (split.train, split.holdout)
    )
    schema = schema.model_copy(update={"columns": (*schema.columns, *marks)})
    return split.with_rows(schema=schema, train=train, holdout=holdout)


def _planted(split: Split, share: float) -> pd.DataFrame:
    """The other rows take each cell from a different training row, so they belong to no one."""
    rng = np.random.default_rng(split.seed)
    schema, patients = split.schema, np.unique(split.train_patients)
    chosen = rng.choice(patients, int(np.ceil(share * len(patients))), replace=False)
    exposed = np.isin(split.train_patients, chosen)
    positions = np.arange(len(exposed))
    rows = pd.DataFrame(
        {
            name: split.train[name].to_numpy()[
                np.where(exposed, positions, rng.permutation(positions))
            ]
            for name in schema.names
        }
    )
    return clean(jittered(rows, schema, _JITTER, rng), schema, split.cached(domains)).rows
