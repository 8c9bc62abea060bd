"""An attacker who holds earlier files as well as the new one.

For a patient whom several files stand for, the attacker adds the files' evidence up. For one who
is only in the new file, the earlier file is the best reference there is, and is subtracted.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gatekeeper.core.measurement import Finding
from gatekeeper.core.power import FEWEST_ON_A_SIDE
from gatekeeper.core.schema import Schema
from gatekeeper.evaluation.attacks import informed
from gatekeeper.evaluation.intervals import auc, worst_of
from gatekeeper.evaluation.trial import Trial

_MODELS = ("trees", "correlations", "histograms")


@dataclass(frozen=True, eq=False)
class Earlier:
    schema: Schema  # the columns that it has in common with the new file
    rows: pd.DataFrame
    patients: np.ndarray  # by patient of the split, whether it stands for them


@dataclass(frozen=True, eq=False)
class _Scores:
    """Each has a row for every model, and a column for every attacked patient."""

    new: np.ndarray
    earlier: np.ndarray
    usual: np.ndarray  # under the real half of the cohort that the patient is not in
    in_earlier: np.ndarray


def together(trial: Trial, files: Sequence[Earlier]) -> Finding:
    """Return the strongest of these attacks, on the trial's own members and non-members."""
    attacked = trial.split.cached(informed.attacked).patients
    member = ~trial.split.held_out[attacked]
    widest_first = sorted(files, key=lambda file: -len(file.schema.columns))
    scored = [_scores(trial, file, attacked) for file in widest_first]
    added = scored[0].new - scored[0].usual
    added += sum((each.earlier - each.usual) * each.in_earlier for each in scored)
    attacks = {"added": (added, np.any([each.in_earlier for each in scored], axis=0))}
    for number, each in enumerate(scored, start=1):
        attacks[f"subtracted_{number}"] = each.new - each.earlier, ~each.in_earlier
    found = {
        f"{name}_{model}": auc(scores[among], member[among])
        for name, (by_model, among) in attacks.items()
        if min(member[among].sum(), (~member[among]).sum()) >= FEWEST_ON_A_SIDE
        for model, scores in zip(_MODELS, by_model, strict=True)
    }
    if not found:
        return Finding(rule="membership", status="not_applicable")
    interval = worst_of(list(found.values()), trial.split.alpha, no_risk=0.5)
    parts = {name: statistic.value for name, statistic in found.items()}
    return Finding(rule="membership", **vars(interval), parts=parts)


def _scores(trial: Trial, file: Earlier, attacked: np.ndarray) -> _Scores:
    whole, names = trial.split, file.schema.names
    split = whole.with_rows(
        schema=file.schema, train=whole.train[names], holdout=whole.holdout[names]
    )

    def under(rows: pd.DataFrame) -> np.ndarray:
        return informed.log_likelihoods(Trial.from_rows(split, rows[names]))

    real, owners = split.cohort.records, split.cohort.record_patients
    even, odd = (under(real[owners % 2 == half]) for half in (0, 1))
    usual = np.where(attacked % 2, even, odd)
    return _Scores(under(trial.rows), under(file.rows), usual, file.patients[attacked])
