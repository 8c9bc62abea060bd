"""The gate on cohorts with repeats, duplicates, undeclared ids and coarse columns."""

import numpy as np
import pandas as pd
import pytest

from benchmarks import calibration_leaks as planting
from benchmarks import untidy_cohorts as untidy
from benchmarks.calibration import CONTROLLED, failed_rules
from gatekeeper.cohort.row_keys import row_keys
from gatekeeper.core.gate import judge
from gatekeeper.demo.falls import PATIENT_ID, SCHEMA, simulate
from gatekeeper.evaluation.attacks import matching, views
from gatekeeper.evaluation.attacks.control import run_control
from gatekeeper.evaluation.attacks.copies import copies
from gatekeeper.release.publish import read_record
from tests.commands import QUICK, drafted, gatekeeper, trial_site


@pytest.mark.parametrize("seed", range(3))
def test_leaks_are_refused_and_fresh_patients_pass(seed, tmp_path):
    found = untidy.outcomes(seed, 1500, tmp_path)
    assert found == dict.fromkeys(found, True)


@pytest.mark.parametrize("fault", [untidy.duplicates, untidy.registered_twice])
def test_duplicates_hide_no_copy(fault, tmp_path):
    population = untidy.untidy_trial([fault], 1500, 0, tmp_path)
    assert "copies" in failed_rules(population.plant(untidy.LEAKS["1% copied"]), CONTROLLED)


def test_twins_by_chance_stay_two_patients():
    rng = np.random.default_rng(0)
    flags = pd.DataFrame(rng.integers(0, 2, (3000, 15)))
    cells = {str(name): pd.util.hash_array(flags[name].to_numpy()) for name in flags}
    assert flags.duplicated().sum() > 100 and len(set(row_keys(cells))) > 2990


def test_a_control_that_is_missed_at_the_policys_size_does_not_grow(tmp_path):
    population = untidy.untidy_trial([], 1500, 0, tmp_path)
    control = run_control(population.split, share=0.0005)
    assert control.share == 0.0005
    assert not any(outcome.verdict == "fail" for outcome in judge(control.findings, CONTROLLED))


def released(folder, rows):
    request, site = drafted(rows, folder, "--target", "y"), trial_site(folder / "site")
    gatekeeper("run", request, "--site", site, "--out", folder / "run", *QUICK)
    return pd.read_csv(folder / "run/release/synthetic.csv")


def test_a_coarse_table_is_released_after_a_control_of_the_policys_size(tmp_path):
    rows = untidy.ward(3000, np.random.default_rng(0))
    file = released(
        tmp_path, rows[["sex", "y"]].assign(age=rows.age // 20 * 20, area=rows.area.str[-1] < "5")
    )
    control = read_record(tmp_path / "run").control
    assert (control.leak, control.share) == ("marked_copies", 0.1) and len(file) > 2000


def test_a_frequent_patient_leaves_no_spike_and_an_undeclared_id_never_leaves(tmp_path):
    rng = np.random.default_rng(0)
    rows = untidy.ward(4000, rng)
    rows.loc[:799, ["person", "age", "sex", "area", "height"]] = [1, 37, "F", "Z7", 183]
    rows = rows.assign(v1=rows.pop("person").map(untidy.ID_SPELLINGS["some_decimals"]))
    file = released(tmp_path, rows)
    assert (file.age == 37).mean() < 0.03 and (file.height == 183).mean() < 0.03
    assert not file.astype(str).isin(set(rows.v1)).any(axis=None)


@pytest.fixture(scope="module")
def large():
    rows = simulate(27_000, 0)
    return planting.deal(rows, SCHEMA, rows[PATIENT_ID], 12_000, 0)


@pytest.mark.parametrize("cells", [0, 1, 2])
def test_copies_are_found_and_counted_in_a_cohort_too_large_to_search_whole(
    large, cells, monkeypatch
):
    monkeypatch.setattr(matching, "_MOST_CELLS", 0)
    leak = planting.with_cells_redrawn(large, np.random.default_rng(0), 150, cells)
    found = copies(views.released(large.trial(leak)))
    lower, value, upper = (12_000 * share for share in (found.lower, found.value, found.upper))
    assert 0 < lower <= 150 <= upper and 75 <= value <= 200
