"""The real side of a metric, with each patient's weight bounded as it is for the models."""

from dataclasses import replace

from gatekeeper.cohort.patient_weight import counted_rows
from gatekeeper.evaluation.trial import Split, Trial


def bounded(split: Split) -> Split:
    train, holdout = (
        counted_rows(patients, split.smallest_cell)
        for patients in (split.train_patients, split.holdout_patients)
    )
    if train.all() and holdout.all():
        return split
    return replace(
        split,
        train=split.train[train].reset_index(drop=True),
        holdout=split.holdout[holdout].reset_index(drop=True),
        train_patients=split.train_patients[train],
        holdout_patients=split.holdout_patients[holdout],
    )


def against_bounded(trial: Trial) -> Trial:
    """For metrics only. The attacks must see every real row, since any could have been copied."""
    split = trial.split.cached(bounded)
    unchanged = split is trial.split
    return trial if unchanged else replace(trial, split=split)
