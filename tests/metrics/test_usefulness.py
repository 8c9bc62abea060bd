import numpy as np
import pytest

from gatekeeper.cohort.clean import POOLED
from gatekeeper.evaluation.metrics.floors import floor_findings
from gatekeeper.evaluation.metrics.usefulness import describe
from gatekeeper.evaluation.metrics.usefulness.prediction import subgroups, task
from gatekeeper.evaluation.metrics.usefulness.shapes import distributions
from gatekeeper.evaluation.trial import Trial
from tests.metrics.cohorts import patients, split


def test_fresh_rows_are_as_useful_as_real_ones(tmp_path):
    found = describe(Trial.from_rows(split(tmp_path, 1200), patients(1200, 3)))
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
    real = split(tmp_path, train=train, train_patients=owners)
    found = describe(Trial.from_rows(real, train))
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
    trial = Trial.from_rows(split(tmp_path), patients(400, 3))
    gated, shown = floor_findings(trial)[0].parts, task(trial)[0]
    assert (shown.real, shown.synthetic) == pytest.approx(
        (gated["real_auc"], gated["synthetic_auc"])
    )


@pytest.mark.parametrize(
    ("codes", "rare", "labels"),
    [
        ((1, 2), 2, ["1", "2"]),
        ((1, 2), 9, ["1", "≥ 2"]),
        ((0, 1), 1, ["0", "1"]),
        ((1_000_001, 1_000_002, 1_000_005), 1_000_005, ["1000001", "1000002", "1000005"]),
    ],
)
def test_a_subgroup_of_a_coded_number_is_named_by_its_code(tmp_path, codes, rare, labels):
    real = split(tmp_path, 800, names=("age", "ward", "fell"))
    train, holdout = (
        side.assign(age=np.resize(np.array(codes, float), len(side)))
        for side in (real.train, real.holdout)
    )
    train.loc[:1, "age"] = rare
    real = real.with_rows(train=train, holdout=holdout)
    found = subgroups(Trial.from_rows(real, real.train))
    assert [group.label for group in found if group.column == "age"] == labels


COMMON, RARE = ["A", "B"] * 190, [f"R{row}" for row in range(20)]
MANY = [f"W{row % 38}" for row in range(380)]


@pytest.mark.parametrize(
    ("real", "file", "last", "shares"),
    [
        (COMMON + RARE, COMMON + [POOLED] * 20, POOLED, (0.05, 0.05)),
        (MANY + RARE, MANY + [POOLED] * 20, "All others", (0.725, 0.725)),
        (COMMON + RARE, COMMON + RARE[:1] * 15 + [POOLED] * 5, "All others", (0.05, 0.05)),
        (["A", "B"] * 200, ["A"] * 300 + [POOLED] * 100, POOLED, (0, 0.25)),
    ],
)
def test_a_chart_calls_rare_only_what_the_file_does(tmp_path, real, file, last, shares):
    train = patients(400, 1).assign(ward=real)
    trial = Trial.from_rows(split(tmp_path, train=train), train.assign(ward=file))
    spread = next(spread for spread in distributions(trial) if spread.column == "ward")
    assert spread.categories[-1] == last and spread.synthetic_missing is None
    assert (spread.real[-1], spread.synthetic[-1]) == pytest.approx(shares)
