"""The control: a leak planted in this very table, to show that the gate can see one here."""

import numpy as np
import pandas as pd

from gatekeeper.cohort.clean import as_numbers, clean, from_numbers
from gatekeeper.core.record import Control
from gatekeeper.core.schema import Column, Schema
from gatekeeper.evaluation.attacks.copied_histories import planted_runs
from gatekeeper.evaluation.attacks.copies import JITTER, has_twin, singled_out_despite_jitter
from gatekeeper.evaluation.attacks.findings import audit
from gatekeeper.evaluation.attacks.likeness import rarity
from gatekeeper.evaluation.attacks.views import cleaned_cohort
from gatekeeper.evaluation.trial import Split, Trial, domains

_RAREST = 0.1  # of the members
_CLEAR = 0.9  # of the copies must point to their source, or they are no leak worth planting
_FEW = 20_000  # a small cohort has few jittered copies, so nearly all of them must
_MARKS = 4


def run_control(split: Split, share: float = 0.1) -> Control:
    """Attack a file in which this share of the members is copied, among meaningless rows.

    The leak is the faintest of three whose copies point to their sources in this table. That is
    settled from the real rows beforehand, and never by what the gate makes of it.
    """
    histories = planted_runs(split, share)
    rng, cohort = np.random.default_rng(split.seed), split.cached(cleaned_cohort)
    members = np.unique(split.train_patients)
    count = int(np.ceil(share * len(members)))
    by_rarity = np.argsort(-cohort.cached(rarity).perfect[cohort.first_rows], kind="stable")
    rarest = by_rarity[cohort.member[by_rarity]][: max(int(_RAREST * len(members)), count)]
    if singled_out_despite_jitter(cohort) >= max(_CLEAR, 1 - len(members) / _FEW):
        leak, jitter = "jittered_copies", JITTER
    elif (~cohort.cached(has_twin)[cohort.first_rows[rarest]]).mean() >= _CLEAR:
        leak, jitter, members = "rarest_copies", 0, cohort.numbers[rarest]
    else:
        leak, jitter, split = "marked_copies", 0, _marked(split, rng)
        members = np.unique(split.train_patients)
    trial = Trial.from_rows(split, _planted(split, rng.permutation(members)[:count], jitter, rng))
    return Control(leak=leak, share=share, findings=audit(trial), histories=histories)


def jittered(
    frame: pd.DataFrame, schema: Schema, size: float, rng: np.random.Generator
) -> pd.DataFrame:
    """Move numbers and dates by normal noise of `size` standard deviations."""
    moved = frame.copy()
    for column in schema.columns:
        if not column.is_categorical and frame[column.name].notna().any():
            numbers = as_numbers(frame[column.name])
            noise = rng.normal(0, size * np.nanstd(numbers), len(numbers))
            moved[column.name] = from_numbers(numbers + noise, column)
    return moved


def _marked(split: Split, rng: np.random.Generator) -> Split:
    """The patients with made-up measurements that tell them apart."""
    marks = [Column(name=f" mark {number}", type="number") for number in range(_MARKS)]
    train, holdout = (
        side.assign(**{mark.name: rng.normal(size=len(side)).round(2) for mark in marks})
        for side in (split.train, split.holdout)
    )
    schema = split.schema.model_copy(update={"columns": (*split.schema.columns, *marks)})
    return split.with_rows(schema=schema, train=train, holdout=holdout)


def _planted(
    split: Split, chosen: np.ndarray, jitter: float, rng: np.random.Generator
) -> pd.DataFrame:
    """The other rows take each cell from a different training row, so they belong to no one."""
    exposed = np.isin(split.train_patients, chosen)
    positions = np.arange(len(exposed))
    rows = pd.DataFrame(
        {
            name: split.train[name].to_numpy()[
                np.where(exposed, positions, rng.permutation(positions))
            ]
            for name in split.schema.names
        }
    )
    rows = jittered(rows, split.schema, jitter, rng) if jitter else rows
    return clean(rows, split.schema, split.cached(domains)).rows
