"""A small calibration on simulated patients: leaks are refused, and fresh patients pass."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks import calibration_leaks as planting
from benchmarks.calibration import CONTROLLED, POLICIES, failed_rules
from gatekeeper.attacks import findings, views
from gatekeeper.attacks.control import run_control
from gatekeeper.attacks.findings import audit
from gatekeeper.core.gate import judge
from gatekeeper.core.schema import Schema
from gatekeeper.data.simulate import PATIENT_ID, SCHEMA, simulate
from gatekeeper.measuring.comparison import Comparison

SIZE = 1200


def dealt(seed, readmissions=0, size=SIZE):
    rows = simulate(3 * size, seed, readmissions)
    return planting.deal(rows, SCHEMA, rows[PATIENT_ID], size, seed)


@pytest.fixture(scope="module")
def trial():
    return dealt(0)


def verdicts(found, policy=CONTROLLED):
    return {o.rule: o.verdict for o in judge(found, policy) if o.kind == "privacy"}


@pytest.mark.parametrize("leak", planting.PLANTED)
def test_a_planted_leak_is_refused_under_both_policies(trial, leak):
    comparison = trial.plant(planting.PLANTED[leak])
    assert all(set(failed_rules(comparison, policy)) - {"rare_values"} for policy in POLICIES)


@pytest.mark.parametrize("leak", ["rescaled", "relabelled", "diluted", "tiny", "with_holdout"])
def test_a_disguised_copy_is_refused(trial, leak):
    assert set(failed_rules(trial.plant(planting.DISGUISED[leak]), CONTROLLED)) - {"rare_values"}


@pytest.mark.parametrize("disguise", [lambda stay: 100 - 2 * stay, lambda stay: stay**2])
def test_a_reversed_or_bent_scale_is_undone(trial, disguise):
    rows = trial.train.assign(length_of_stay=disguise(trial.train["length_of_stay"]))
    (view,) = views.repaired(trial.comparison(rows))
    assert np.isin(view.synthetic.fingerprints(), view.cohort.rows.fingerprints()).mean() > 0.95


@pytest.mark.parametrize(("seed", "readmissions"), [(1, 0), (2, 0), (3, 1)])
def test_fresh_patients_pass(seed, readmissions):
    comparison = dealt(seed, readmissions).plant(planting.fresh)
    assert set(verdicts(audit(comparison)).values()) == {"pass"}


def test_each_attack_alone_fails_a_verbatim_copy(trial):
    found = verdicts(audit(trial.plant(planting.copied)))
    assert found.pop("rare_values") == "pass" and set(found.values()) == {"fail"}


def test_the_control_is_caught(trial):
    control = run_control(trial.real_data)
    assert control.share == 0.1 and verdicts(control.findings)["copies"] == "fail"


def test_a_rare_label_that_was_not_pooled_fails(trial):
    rows = trial.plant(planting.fresh).rows.copy()
    rows.loc[0, "diagnosis"] = trial.train["diagnosis"].value_counts().index[-1]
    assert "rare_values" in failed_rules(
        Comparison(real_data=trial.real_data, rows=rows), CONTROLLED
    )


def test_a_crashed_attack_is_inconclusive_and_quotes_nothing(trial, monkeypatch):
    def crash(*arguments):
        raise ValueError("SECRET")

    monkeypatch.setattr(findings, "linkability", crash)
    found = audit(trial.plant(planting.fresh))
    assert verdicts(found)["linkability"] == "inconclusive" and "SECRET" not in repr(found)


def test_repeating_a_patients_rows_buys_no_narrower_bound(trial):
    real_data = trial.real_data
    thrice = replace(
        real_data,
        train=real_data.train.loc[real_data.train.index.repeat(3)].reset_index(drop=True),
        holdout=real_data.holdout.loc[real_data.holdout.index.repeat(3)].reset_index(drop=True),
        train_patients=real_data.train_patients.repeat(3),
        holdout_patients=real_data.holdout_patients.repeat(3),
    )
    once, again = (
        findings.screen(planting.Trial(real, trial.fresh).plant(planting.fresh))[0]
        for real in (real_data, thrice)
    )
    assert again.upper - again.value == pytest.approx(once.upper - once.value, rel=0.05)


@pytest.mark.parametrize("leak", [planting.fresh, planting.PLANTED["copies_2"]])
def test_order_names_apostrophes_and_dtypes_change_no_verdict(trial, leak):
    names = {name: f"it's {9 - place} = x.y" for place, name in enumerate(SCHEMA.names)}
    columns = [c.model_copy(update={"name": names[c.name]}) for c in SCHEMA.columns[::-1]]
    schema = Schema(columns=columns, target=names[SCHEMA.target], task=SCHEMA.task)

    def respelled(rows):
        rows = rows.assign(ward="St John's " + rows["ward"]).astype({"age": "int64"})
        return rows.rename(columns=names)[schema.names][::-1].reset_index(drop=True)

    real, rows = trial.real_data, leak(trial, np.random.default_rng(0))
    other = replace(
        real,
        schema=schema,
        train=respelled(real.train),
        holdout=respelled(real.holdout),
        train_patients=real.train_patients[::-1],
        holdout_patients=real.holdout_patients[::-1],
    )
    theirs = planting.Trial(other, trial.fresh).comparison(respelled(rows))
    assert verdicts(audit(theirs)) == verdicts(audit(trial.comparison(rows)))
