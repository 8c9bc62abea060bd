"""The real side of a metric, with each patient's weight bounded as it is for the models."""

from dataclasses import replace

from gatekeeper.data.patient_weight import counted_rows
from gatekeeper.measuring.comparison import Comparison, RealData


def bounded(real_data: RealData) -> RealData:
    train, holdout = (
        counted_rows(patients, real_data.smallest_cell)
        for patients in (real_data.train_patients, real_data.holdout_patients)
    )
    if train.all() and holdout.all():
        return real_data
    return replace(
        real_data,
        train=real_data.train[train].reset_index(drop=True),
        holdout=real_data.holdout[holdout].reset_index(drop=True),
        train_patients=real_data.train_patients[train],
        holdout_patients=real_data.holdout_patients[holdout],
    )


def against_bounded(comparison: Comparison) -> Comparison:
    """For metrics only. The attacks must see every real row, since any could have been copied."""
    real_data = comparison.real_data.cached(bounded)
    unchanged = real_data is comparison.real_data
    return comparison if unchanged else replace(comparison, real_data=real_data)
