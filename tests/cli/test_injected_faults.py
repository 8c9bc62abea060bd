"""Faults that no input brings about, injected into a real run. None may end in a release.

One run is interrupted when its candidate has passed the trials, and each test resumes a copy of it.
"""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import yaml

from gatekeeper.cohort.cohort import Cohort
from gatekeeper.core.measurement import Finding
from gatekeeper.demo.falls import simulate
from gatekeeper.evaluation.attacks import alarms, findings
from gatekeeper.pipeline import last_check, steps
from gatekeeper.pipeline.candidates import CandidateRunner
from gatekeeper.synthesis.synthesise import Synthetic
from tests.commands import QUICK, drafted, edited, gatekeeper, text_of, trial_site

COLUMNS = "patient_id age sex ward haemoglobin creatinine previous_falls mobility sedatives fall"
ROWS = simulate(1500, 0)[COLUMNS.split()]
RUN = ("run", "request.yaml", "--out", "run", "--site", "site", *QUICK)
SECRET = ROWS.patient_id[3]


def crash(*arguments, **options):
    raise ValueError(SECRET)


@pytest.fixture(scope="module")
def interrupted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("injected") / "hospital"
    request = drafted(ROWS, folder, "--analysis", "logistic: fall ~ age")
    policy = gatekeeper("policy", "show", "controlled-research")
    (folder / "policy.yaml").write_text(yaml.safe_dump(dict(policy) | {"refits": 0}))
    edited(request, policy="policy.yaml")
    trial_site(folder / "site")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr(CandidateRunner, "choose_for_all", crash)
        gatekeeper(*RUN, code=1)
    return folder, folder.rename(folder.with_name("untouched"))


@pytest.fixture
def here(interrupted, monkeypatch):
    folder, untouched = interrupted
    monkeypatch.chdir(shutil.copytree(untouched, folder))
    yield folder
    monkeypatch.undo()
    shutil.rmtree(folder)


def refusal(folder):
    """Resume the run, and return its verdicts on the rules that it missed."""
    reply, record = gatekeeper(*RUN, code=3), (folder / "run/audit/record.json").read_text()
    assert not list(folder.rglob("synthetic*")) and SECRET not in reply.text + record
    outcomes = json.loads(record)["decision"]["assessments"]["boosted"]["outcomes"]
    return {each["rule"]: each["verdict"] for each in outcomes if each["verdict"] != "pass"}


def with_final_rows(monkeypatch, change):
    steered = Synthetic.steered

    def changed(self, wanted, aims, seed):
        made = steered(self, wanted, aims, seed)
        rows = change(made.cohort.rows["main"].copy(), aims.real.rows["main"])
        return replace(made, cohort=Cohort(made.cohort.tables, {"main": rows}))

    monkeypatch.setattr(Synthetic, "steered", changed)


def test_without_a_fault_it_is_released_with_no_more_real_figures_than_the_limit_allows(here):
    assert gatekeeper(*RUN)["status"] == "released"
    dossier, shared = (text_of(here / f"run/{each}/report.pdf") for each in ("audit", "release"))
    assert "How the columns relate" in dossier and "side by side" not in shared
    assert "Table 1: the patients" in shared and "often by design" in shared


def test_copies_among_the_final_rows_alone_are_found(here, monkeypatch):
    def with_copies(rows, real):
        names = COLUMNS.split()[1:]
        rows.loc[:149, names] = real.loc[:149, names].to_numpy()
        return rows.astype(real[names].dtypes)

    with_final_rows(monkeypatch, with_copies)
    assert refusal(here)["copies"] == "fail"


def test_final_rows_that_miss_a_declared_estimate_are_refused(here, monkeypatch):
    with_final_rows(monkeypatch, lambda rows, _: rows.assign(age=np.roll(rows["age"], 1)))
    assert refusal(here)["estimates"] == "fail"


def test_a_crashed_measurement_does_not_pass(here, monkeypatch):
    monkeypatch.setattr(findings, "copies", crash)
    assert refusal(here) == {"copies": "inconclusive"}


def test_an_undecided_alarm_on_the_final_rows_needs_rehearsals(here, monkeypatch):
    undecided = Finding(rule="outliers", lower=1.7, value=6.9, upper=68)
    monkeypatch.setitem(findings._MEASURES, "outliers", lambda *_: undecided)
    monkeypatch.setattr(alarms, "pooled", lambda _: undecided)
    monkeypatch.setattr(steps, "synthesise", crash)  # the stored rehearsals have measured it
    missed = refusal(here)
    assert missed["outliers"] == "inconclusive" and "membership" not in missed


def test_a_real_id_in_the_written_bytes_is_found(here, monkeypatch):
    write = last_check.write_release

    def with_id(*arguments):
        path = write(*arguments)
        rows = pd.read_csv(path, dtype=str)
        rows.loc[9, "ward"] = SECRET
        rows.to_csv(path, index=False)
        return path

    monkeypatch.setattr(last_check, "write_release", with_id)
    assert refusal(here) == {"rare_values": "fail"}


def test_rows_that_changed_since_their_audit_are_not_written(here, monkeypatch):
    locate = CandidateRunner.rows_to_release

    def changed(self, name):
        path, digest = locate(self, name)
        shutil.copy(self.pool.work.candidate(name), path)
        return path, digest

    monkeypatch.setattr(CandidateRunner, "rows_to_release", changed)
    assert "changed" in gatekeeper(*RUN, code=1)["error"]
    assert not list(here.rglob("synthetic*"))


def test_the_members_own_rows_fail_each_attack(here):
    members, others = ROWS[:1000], ROWS[1000:]
    members.to_csv("data.csv", index=False)
    others.to_csv("unseen.csv", index=False)
    members.drop(columns="patient_id").to_csv("theirs.csv", index=False)
    words = ("--synthetic", "theirs.csv", "--holdout", "unseen.csv", "--out", "audited")
    gatekeeper("audit", "request.yaml", *words, "--site", "site", code=3)
    (found,) = json.loads((here / "audited/audit/record.json").read_text())["decision"][
        "assessments"
    ].values()
    failed = {each["rule"] for each in found["outcomes"] if each["verdict"] == "fail"}
    assert failed >= {"singling_out", "linkability", "inference"}


def test_another_unit_in_a_cell_is_refused(tmp_path):
    weights = [f"{55 + number % 40} kg" for number in range(len(ROWS))]
    request = drafted(ROWS.assign(weight=weights), tmp_path)
    ROWS.assign(weight=["163 lb", *weights[1:]]).to_csv(tmp_path / "data.csv", index=False)
    said = gatekeeper("check", request, code=2)["error"]
    assert "weight" in said and "163" not in said
