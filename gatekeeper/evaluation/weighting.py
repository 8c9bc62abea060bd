"""The real side of a metric, with each patient's weight bounded as it is for the models."""

from dataclasses import replace

import numpy as np

from gatekeeper.cohort.patient_weight import counted_rows
from gatekeeper.core.request import MAIN_TABLE
from gatekeeper.evaluation.trial import Split, Trial


def bounded(split: Split) -> Split:
    patients = split.cohort.record_patients
    counted, held = np.full(len(patients), True), split.held_out[patients]
    for side in (held, ~held):
        counted[side] = counted_rows(patients[side], split.smallest_cell)
    if counted.all():
        return split
    return replace(split, cohort=split.cohort.keeping({MAIN_TABLE: counted}))


def against_bounded(trial: Trial) -> Trial:
    """For metrics only. The attacks must see every real row, since any could have been copied."""
    split = trial.split.cached(bounded)
    return trial if split is trial.split else replace(trial, split=split)
