"""Each fault that users of other tools report, on the tables as they would be released."""

import numpy as np
import pandas as pd
import pytest

from gatekeeper.cohort.extract import read_extract
from gatekeeper.cohort.summaries import with_summaries
from gatekeeper.core.schema import POOLED
from gatekeeper.demo.kidney_clinic import simulate_histories
from gatekeeper.evaluation.metrics.usefulness.prediction import detection_auc
from gatekeeper.evaluation.trial import Split, Trial
from tests.linked.clinic import draft, drawn, hospital

CLINIC = simulate_histories(1500, 0)


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    return drawn(draft(tmp_path_factory.mktemp("clinic"), CLINIC).request)


@pytest.fixture(scope="module")
def wards(tmp_path_factory):
    times = ["stays=admitted", "pulses=minute"]
    return drawn(draft(tmp_path_factory.mktemp("wards"), hospital(), times).request)


def following(labs):
    values = labs[labs.test == "egfr"]
    return values.value.corr(values.groupby("patient_id").value.shift())


def test_ids_are_new_and_keys_are_whole(clinic):
    patients, *children = clinic
    assert patients.patient_id.is_unique
    assert not set(patients.patient_id) & set(CLINIC["patients"].patient_id)
    assert all(child.patient_id.isin(patients.patient_id).all() for child in children)


def test_times_run_forwards_and_end_with_the_follow_up(clinic):
    patients, *children = clinic
    for child in children:
        assert (child.groupby("patient_id").day.diff().dropna() >= 0).all()
        assert child.merge(patients).eval("0 <= day <= follow_up").all()


def test_no_stay_lies_before_entry_or_after_death(wards):
    people, stays, _ = wards
    assert len(stays) > 500 and stays.merge(people).eval("entered <= admitted <= died").all()


def test_hourly_values_stay_hourly(wards):
    gaps = wards[2].groupby(["patient_id", "stay"]).minute.diff().dropna()
    assert len(gaps) > 1000 and set(gaps) == {60}


def test_a_composite_key_stays_whole(wards):
    _, stays, pulses = wards
    assert not stays.duplicated(["patient_id", "stay"]).any()
    assert len(pulses.merge(stays)) == len(pulses)


def test_patients_without_children_keep_their_share(clinic):
    real = 1 - CLINIC["labs"].patient_id.nunique() / 1500
    assert 1 - clinic[1].patient_id.nunique() / 1500 == pytest.approx(real, abs=0.03)


def test_a_value_follows_the_one_before(clinic):
    assert following(clinic[1]) == pytest.approx(following(CLINIC["labs"]), abs=0.05)


def test_two_children_know_of_each_other(clinic):
    def at_a_diagnosis(labs, diagnoses):
        values = labs[labs.test == "egfr"]
        return values.merge(diagnoses).value.mean() - values.value.mean()

    real = at_a_diagnosis(CLINIC["labs"], CLINIC["diagnoses"])
    assert real < -15 and at_a_diagnosis(*clinic[1:]) == pytest.approx(real, abs=5)


def test_long_histories_are_kept_unless_only_a_few_patients_have_them(tmp_path):
    rng = np.random.default_rng(0)
    counts = np.r_[900, np.full(20, 120), rng.integers(1, 5, 279)]
    people = CLINIC["patients"][:300].assign(follow_up=np.where(counts > 5, 1500, 300))
    labs = people.loc[people.index.repeat(counts), ["patient_id"]]
    labs = labs.assign(
        day=labs.groupby(level=0).cumcount(), value=rng.normal(size=len(labs)).round(2)
    )
    made = drawn(draft(tmp_path, {"people": people, "labs": labs}, ["labs=day"]).request)[1]
    lengths = made.patient_id.value_counts()
    assert lengths.max() <= 120 and 10 <= (lengths > 80).sum() <= 35


def test_a_single_table_of_visits_keeps_a_patients_columns_constant(tmp_path):
    visits = CLINIC["labs"].query("test == 'egfr'").drop(columns="test").merge(CLINIC["patients"])
    visits["self"] = visits.age % 2  # a name that pandas keeps for itself
    (made,) = drawn(draft(tmp_path, {"visits": visits}, ["day"]).request)
    each = made.groupby("patient_id")
    assert (each[["age", "sex", "follow_up", "died", "self"]].nunique() == 1).all(axis=None)
    assert len(made) == pytest.approx(len(visits), rel=0.1) and each.value.nunique().max() > 3


def test_a_nested_code_keeps_one_parent_through_all_visits(tmp_path):
    rng = np.random.default_rng(0)
    stays = pd.DataFrame({"patient_id": np.repeat([f"H{n:04}" for n in range(300)], 4)})
    stays["visit"], ward = stays.index % 4 + 1, rng.integers(0, 120, len(stays))
    stays["sex"] = np.repeat(rng.choice(["F", "M"], 300), 4)
    stays["ward"] = [f"Ward {n}" for n in ward]
    stays["wing"] = rng.choice(list("ABCDEFGH"), 120)[ward]
    request = draft(tmp_path, {"stays": stays}, times=["visit"]).request
    assert "nested" in [rule.kind for rule in request.rules]
    # The first visits then disagree with all that the model of events has learnt.
    (made,) = drawn(request, lambda patients: patients.assign(wing="A"))
    named = made[made["ward"].str.startswith("Ward")]
    assert len(named) > 900 and named.groupby("ward")["wing"].nunique().max() == 1


def test_a_gap_in_a_foreign_key_keeps_its_share(tmp_path):
    tables = hospital()
    numbers = tables["stays"].assign(stay_id=[f"C{n:05}" for n in range(len(tables["stays"]))])
    pulses = tables["pulses"].merge(numbers)[["patient_id", "stay_id", "minute", "pulse"]]
    pulses["stay_id"] = pulses.stay_id.mask(pulses.stay_id.str[-1].isin(["0", "1"]))
    tables |= {"stays": numbers.drop(columns="stay"), "pulses": pulses}
    request = draft(tmp_path, tables, ["pulses=minute"], ["pulses=stay_id"]).request
    _, stays, made = drawn(request)
    assert made.stay_id.isna().mean() == pytest.approx(0.2, abs=0.06)
    assert made.stay_id.dropna().isin(stays.stay_id).all() and pd.notna(made.patient_id).all()


def test_a_long_term_drug_stays_with_its_patient_from_stay_to_stay(tmp_path):
    rng = np.random.default_rng(0)
    people = CLINIC["patients"][:400].drop(columns="follow_up")
    stays = people.loc[people.index.repeat(6), ["patient_id"]]
    stays = stays.assign(stay_id=[f"C{n:05}" for n in range(2400)], cost=rng.integers(1, 90, 2400))
    own = rng.integers(0, 20, 400)[stays.index]
    # Each patient keeps to one pair of forty drugs.
    drugs = pd.concat(
        stays[["stay_id"]].assign(drug=[f"{form} {n}" for n in own])[rng.random(2400) < 0.6]
        for form in ("Tablet", "Syrup")
    )
    tables = {"people": people, "stays": stays, "drugs": drugs}
    _, stays, made = drawn(draft(tmp_path, tables).request)
    assert len(made) == pytest.approx(len(drugs), rel=0.15)
    # A real patient has two drugs. Stays that knew nothing of each other would give them over six.
    assert made.merge(stays).groupby("patient_id").drug.nunique().mean() < 3.5


def test_the_tests_of_a_panel_come_together(tmp_path):
    rng, people = np.random.default_rng(0), CLINIC["patients"][:800]
    visits = people.loc[people.index.repeat(rng.geometric(0.25, 800)), ["patient_id", "follow_up"]]
    visits = visits.assign(day=rng.integers(0, visits.pop("follow_up") + 1)).drop_duplicates()
    is_lipids = rng.random(len(visits)) < 0.7
    panels = {"hdl": is_lipids, "chol": is_lipids, "sbp": ~is_lipids}
    labs = pd.concat(visits[taken].assign(test=test) for test, taken in panels.items())
    labs["value"] = rng.normal(100, 15, len(labs)).round()
    made = drawn(draft(tmp_path, {"people": people, "labs": labs}, ["labs=day"]).request)[1]
    counts = pd.crosstab(made.patient_id, made.test)
    assert (counts.hdl == counts.chol).mean() > 0.98


def prescriptions(folder):
    """Of many drugs, each is some patients' first. Four in ten have no name."""
    rng, people = np.random.default_rng(0), CLINIC["patients"][:600].drop(columns="follow_up")
    drugs = people.loc[people.index.repeat(8), ["patient_id"]].assign(day=np.arange(4800) % 8)
    drugs["drug"] = [f"Drug {n}" if n < 180 else None for n in rng.integers(0, 300, 4800)]
    drugs["dose"] = [f"Dose {n}" for n in rng.integers(0, 60, 4800)]
    return read_extract(draft(folder, {"people": people, "drugs": drugs}, ["drugs=day"]).request)


def test_metrics_see_the_summaries_of_a_history_as_a_recipient_would(tmp_path):
    cohort = prescriptions(tmp_path).cohort
    assert cohort.table("drugs").kind == "drug"
    real, fresh = (cohort.of(part) for part in np.split(np.arange(600), [400]))
    settings = {"smallest_cell": 5, "seed": 0, "scratch": tmp_path}
    held_out, schema = np.arange(400) >= 200, with_summaries(real, 5)
    split = Split(cohort=real, held_out=held_out, schema=schema, **settings)
    trial = Trial(split=split, synthetic=fresh)
    assert POOLED in set(trial.rows["drugs: drug, first kind"])
    assert detection_auc(trial) < 0.6
