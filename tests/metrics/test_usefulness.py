from dataclasses import replace

import numpy as np
import pytest

from gatekeeper.measuring.comparison import Comparison
from gatekeeper.metrics.floors import floor_findings
from gatekeeper.metrics.usefulness import describe
from gatekeeper.metrics.usefulness.prediction import subgroups, task
from gatekeeper.metrics.usefulness.shapes import distributions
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


def test_the_report_gives_the_auc_that_was_gated(tmp_path):
    comparison = Comparison(real_data=real_data(tmp_path), rows=patients(400, 3))
    gated, shown = floor_findings(comparison)[0].parts, task(comparison)[0]
    assert (shown.real, shown.synthetic) == pytest.approx(
        (gated["real_auc"], gated["synthetic_auc"])
    )


def test_a_subgroup_of_a_coded_number_is_named_by_its_code(tmp_path):
    real = real_data(tmp_path, 800)
    coded = [side.assign(age=1.0 + (side["age"] > 55)) for side in (real.train, real.holdout)]
    real = replace(real, train=coded[0], holdout=coded[1])
    found = subgroups(Comparison(real_data=real, rows=real.train))
    assert [group.label for group in found if group.column == "age"] == ["1", "2"]


def test_common_labels_that_a_chart_has_no_room_for_are_not_called_rare(tmp_path):
    train = patients(400, 1).assign(ward=[f"W{row % 40}" for row in range(400)])
    found = distributions(Comparison(real_data=real_data(tmp_path, train=train), rows=train))
    assert (
        next(spread for spread in found if spread.column == "ward").categories[-1] == "All others"
    )
