import numpy as np
import pytest

from gatekeeper.measuring.comparison import Comparison
from gatekeeper.metrics.usefulness import describe
from tests.metrics.cohorts import patients, real_data


def test_fresh_rows_are_as_useful_as_real_ones(tmp_path):
    found = describe(Comparison(real_data=real_data(tmp_path, 1200), rows=patients(1200, 3)))
    assert found.task[0].synthetic == pytest.approx(found.task[0].real, abs=0.03)
    assert found.detection_auc < 0.6
    assert {"F", "M"} <= {group.label for group in found.subgroups}
    age = next(effect for effect in found.effects if effect.column == "age")
    assert age.same_sign and age.real.lower > 0


def test_no_small_cell_shows_or_is_left_over(tmp_path):
    train = patients(400, 1)
    train.loc[:1, "ward"], train.loc[:2, "age"] = "Secret", np.nan
    train.loc[10:29, "sex"] = "One patient's"
    owners = np.where(train["sex"] == "One patient's", 10, np.arange(400))
    real = real_data(tmp_path, train=train, train_patients=owners)
    found = describe(Comparison(real_data=real, rows=train))
    assert "Secret" not in found.model_dump_json()
    assert "One patient" not in found.model_dump_json()
    for spread in found.distributions:
        shares = [*spread.real, *filter(None, [spread.real_missing])]
        assert min(shares) * 400 > 4.99 and sum(shares) == pytest.approx(1)
        if spread.edges and spread.column != "seen":
            assert train[spread.column].min() < spread.edges[0]
            assert spread.edges[-1] < train[spread.column].max()
    assert found.distributions[0].real_missing is found.distributions[0].synthetic_missing is None
