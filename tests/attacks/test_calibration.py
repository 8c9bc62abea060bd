"""A small calibration on simulated patients: leaks are refused, and fresh patients pass."""

import numpy as np
import pytest

from benchmarks import calibration
from benchmarks import calibration_leaks as planting
from benchmarks.calibration import CONTROLLED, POLICIES, failed_rules
from gatekeeper.core.gate import judge
from gatekeeper.core.schema import Schema
from gatekeeper.demo.falls import PATIENT_ID, SCHEMA, simulate
from gatekeeper.evaluation.attacks import findings, views
from gatekeeper.evaluation.attacks.control import run_control
from gatekeeper.evaluation.attacks.findings import audit
from gatekeeper.evaluation.trial import Trial

SIZE = 1200


def dealt(seed, readmissions=0, size=SIZE):
    rows = simulate(3 * size, seed, readmissions)
    return planting.deal(rows, SCHEMA, rows[PATIENT_ID], size, seed)


@pytest.fixture(scope="module")
def population():
    return dealt(0)


def verdicts(found, policy=CONTROLLED):
    return {o.rule: o.verdict for o in judge(found, policy) if o.kind == "privacy"}


@pytest.mark.parametrize("leak", planting.PLANTED)
def test_a_planted_leak_is_refused_under_both_policies(population, leak):
    trial = population.plant(planting.PLANTED[leak])
    assert all(set(failed_rules(trial, policy)) - {"rare_values"} for policy in POLICIES)


@pytest.mark.parametrize("leak", ["rescaled", "relabelled", "diluted", "tiny", "with_holdout"])
def test_a_disguised_copy_is_refused(population, leak):
    assert set(failed_rules(population.plant(planting.DISGUISED[leak]), CONTROLLED)) - {
        "rare_values"
    }


@pytest.mark.parametrize("disguise", [lambda stay: 100 - 2 * stay, lambda stay: stay**2])
def test_a_reversed_or_bent_scale_is_undone(population, disguise):
    rows = population.train.assign(length_of_stay=disguise(population.train["length_of_stay"]))
    (view,) = views.repaired(population.trial(rows))
    assert np.isin(view.synthetic.fingerprints(), view.cohort.rows.fingerprints()).mean() > 0.95


@pytest.mark.parametrize(("seed", "readmissions"), [(1, 0), (2, 0), (3, 1)])
def test_fresh_patients_pass(seed, readmissions):
    trial = dealt(seed, readmissions).plant(planting.fresh)
    assert set(calibration.verdicts(trial, CONTROLLED).values()) == {"pass"}


def test_each_attack_alone_fails_a_verbatim_copy(population):
    found = verdicts(audit(population.plant(planting.copied)))
    assert found.pop("rare_values") == "pass" and set(found.values()) == {"fail"}


def test_the_control_is_caught(population):
    control = run_control(population.split)
    assert control.share == 0.1 and verdicts(control.findings)["copies"] == "fail"


def test_a_rare_label_that_was_not_pooled_fails(population):
    rows = population.plant(planting.fresh).rows.copy()
    rows.loc[0, "diagnosis"] = population.train["diagnosis"].value_counts().index[-1]
    assert "rare_values" in failed_rules(Trial.from_rows(population.split, rows), CONTROLLED)


def test_a_crashed_attack_is_inconclusive_and_quotes_nothing(population, monkeypatch):
    def crash(*arguments):
        raise ValueError("SECRET")

    monkeypatch.setitem(findings._MEASURES, "linkability", crash)
    found = audit(population.plant(planting.fresh))
    assert verdicts(found)["linkability"] == "inconclusive" and "SECRET" not in repr(found)


def test_repeating_a_patients_rows_buys_no_narrower_bound(population):
    split = population.split
    thrice = split.with_rows(
        train=split.train.loc[split.train.index.repeat(3)].reset_index(drop=True),
        holdout=split.holdout.loc[split.holdout.index.repeat(3)].reset_index(drop=True),
        train_patients=split.train_patients.repeat(3),
        holdout_patients=split.holdout_patients.repeat(3),
    )
    once, again = (
        findings.screen(planting.Population(real, population.fresh).plant(planting.fresh))[0]
        for real in (split, thrice)
    )
    assert again.upper - again.value == pytest.approx(once.upper - once.value, rel=0.05)


@pytest.mark.parametrize("leak", [planting.fresh, planting.PLANTED["copies_2"]])
def test_order_names_apostrophes_and_dtypes_change_no_verdict(population, leak):
    names = {name: f"it's {9 - place} = x.y" for place, name in enumerate(SCHEMA.names)}
    columns = [c.model_copy(update={"name": names[c.name]}) for c in SCHEMA.columns[::-1]]
    schema = Schema(columns=columns, target=names[SCHEMA.target], task=SCHEMA.task)

    def respelled(rows):
        rows = rows.assign(ward="St John's " + rows["ward"]).astype({"age": "int64"})
        return rows.rename(columns=names)[schema.names][::-1].reset_index(drop=True)

    real, rows = population.split, leak(population, np.random.default_rng(0))
    other = real.with_rows(
        schema=schema,
        train=respelled(real.train),
        holdout=respelled(real.holdout),
        train_patients=real.train_patients[::-1],
        holdout_patients=real.holdout_patients[::-1],
    )
    theirs = planting.Population(other, population.fresh).trial(respelled(rows))
    assert verdicts(audit(theirs)) == verdicts(audit(population.trial(rows)))
