import numpy as np
import pytest

from gatekeeper.evaluation.metrics import utility
from gatekeeper.evaluation.metrics.task import prediction_task
from gatekeeper.evaluation.trial import Trial
from tests.metrics.cohorts import split


def test_a_model_that_orders_patients_rightly_needs_no_chance_to_cross_a_half(
    tmp_path, monkeypatch
):
    real = split(tmp_path)
    outcome = real.cached(prediction_task).holdout.outcome
    share = outcome.mean()
    timid = share + 0.01 * (outcome - share) + np.linspace(0, 1e-6, len(outcome))
    assert timid.min() > 0.5
    chances = np.column_stack([1 - timid, timid, np.zeros(len(timid))])
    monkeypatch.setattr(utility, "predictions", lambda trial: utility.Predictions(chances))
    reading = utility.macro_f1(Trial.from_rows(real, real.train))
    assert reading.details == pytest.approx({"auc": 1, "macro_f1": 1})
