import numpy as np
import pandas as pd
import pytest

from gatekeeper.evaluation.intervals import auc_influence
from gatekeeper.evaluation.metrics.catalogue import measure
from gatekeeper.evaluation.metrics.floors import floor_findings
from gatekeeper.evaluation.trial import Trial
from tests.metrics.cohorts import patients, shuffled, split


@pytest.mark.parametrize("target", ["fell", "ward", "age"])
def test_fresh_rows_keep_the_lift_and_noise_does_not(tmp_path, target):
    real, rows = split(tmp_path, 1200, target=target), patients(1200, 3)
    assert floor_findings(Trial.from_rows(real, rows))[0].lower > 0.75
    assert floor_findings(Trial.from_rows(real, shuffled(rows)))[0].upper < 0.75


def test_one_class_is_no_lift(tmp_path):
    trial = Trial.from_rows(split(tmp_path), patients(400, 3).assign(fell="0"))
    assert floor_findings(trial)[0].upper == 0


def test_a_file_in_which_only_the_target_varies_is_measured_as_useless(tmp_path):
    rows = patients(400, 3)
    flat = rows.iloc[[0] * 400].reset_index(drop=True).assign(ward=rows["ward"])
    real = split(tmp_path, names=["age", "sex", "ward"], target="ward")
    trial = Trial.from_rows(real, flat[real.schema.names])
    assert floor_findings(trial)[0].upper == 0
    assert {m.status for m in measure(trial, ["macro_f1", "inference_svm"])} == {"measured"}


def test_a_target_that_nothing_predicts_cannot_pass(tmp_path):
    real = split(tmp_path, target="lab")
    lift, _ = floor_findings(Trial.from_rows(real, real.train))
    assert lift.status == "not_applicable" and "no lift" in lift.reason


def test_repeating_a_patients_rows_does_not_narrow_the_interval(tmp_path):
    real = split(tmp_path)
    repeated = real.with_rows(
        holdout=pd.concat([real.holdout] * 4, ignore_index=True),
        holdout_patients=np.tile(real.holdout_patients, 4),
    )
    once, often = (
        floor_findings(Trial.from_rows(r, patients(400, 3)))[0] for r in (real, repeated)
    )
    assert often.lower == pytest.approx(once.lower)


def test_placements_on_paper():
    auc, influence = auc_influence(np.array([4, 2, 3, 1]), np.array([True, True, False, False]))
    assert auc == 0.75
    assert influence.tolist() == [0.125, -0.125, -0.125, 0.125]


def test_gaps_count_against_a_columns_shape(tmp_path):
    real = split(tmp_path)
    _, shapes = floor_findings(Trial.from_rows(real, real.train.assign(age=np.nan, sex=None)))
    assert shapes.value == pytest.approx(0.8)
    assert shapes.drivers[:2] == ("age", "sex")
