"""Linked tables through `init`, the gate, the seal and the report."""

import json
import shutil

import frictionless
import numpy as np
import pandas as pd
import pytest
import yaml

from benchmarks.copied_histories import with_runs
from gatekeeper.core.decision import is_caught
from gatekeeper.core.measurement import Finding
from gatekeeper.core.record import PlantedRuns, Record
from gatekeeper.core.shareable import cut
from gatekeeper.demo.kidney_clinic import simulate_histories, write_linked_demo
from gatekeeper.release import copies
from gatekeeper.report import pages
from tests.commands import QUICK, TERMS, edited, gatekeeper, text_of, trial_site
from tests.linked.clinic import admissions, written

REAL = admissions(1500)
CHILDREN = ("stays", "procedures", "tests")


def record_of(run):
    return Record.model_validate_json((run / "audit/record.json").read_text())


def released(run):
    dates = {"": ["death"], "_stays": ["admitted", "left"], "_procedures": [], "_tests": ["taken"]}
    return [pd.read_csv(run / f"release/synthetic{n}.csv", parse_dates=d) for n, d in dates.items()]


@pytest.fixture(scope="module")
def hospital(tmp_path_factory):
    """A folder with the unedited draft, and its run."""
    folder = tmp_path_factory.mktemp("hospital")
    tables = [f"--table={name}={folder}/real_{name}.csv" for name in CHILDREN]
    main, request = written(folder, "real", REAL), folder / "request.yaml"
    gatekeeper("init", main, *tables, "--target", "dead", "-o", request)
    site = trial_site(folder / "site")
    gatekeeper("check", edited(request, **TERMS), "--site", site)
    gatekeeper("run", request, "--site", site, "--out", folder / "run", *QUICK)
    return folder


def test_a_file_of_version_2_is_reused_only_without_copied_histories(hospital, monkeypatch):
    find, leaked = copies.find, {}

    def older(*arguments):
        copy = find(*arguments)
        record = copy.record.model_copy(update={"version": 2})
        return copies.Copy(record, copy.written, copy.files | leaked)

    monkeypatch.setattr(copies, "find", older)
    check = ("check", hospital / "request.yaml", "--site", hospital / "site")
    assert gatekeeper(*check)["basis"] == "reissue"
    for name in ("", *(f"_{child}" for child in CHILDREN)):
        leaked[f"synthetic{name}.csv"] = (hospital / f"real{name}.csv").read_bytes()
    assert "runs of real patients" in gatekeeper(*check).text


def test_stays_could_have_happened(hospital):
    people, stays, _, _ = released(hospital / "run")
    stays = stays.merge(people)
    each, fatal = stays.groupby("patient_id"), stays.went == "died"
    assert not (stays.admitted <= each.left.shift()).any()
    assert ((stays.left - stays.admitted).dt.days == stays.nights).all()
    assert not (stays.left > stays.death).any() and (fatal == (stays.left == stays.death)).all()
    assert fatal.mean() == pytest.approx((REAL["stays"].went == "died").mean(), abs=0.05)
    assert not stays.duplicated("patient_id", keep="last")[fatal].any()
    totals = each.nights.agg(["size", "sum"]).reindex(people.patient_id, fill_value=0)
    assert (totals.to_numpy() == people[["stay_count", "all_nights"]].to_numpy()).all()


def test_a_stays_procedures_are_numbered_listed_once_and_suit_the_patient(hospital):
    people, stays, done, _ = released(hospital / "run")
    assert set(done.stay_id) == set(stays.stay_id)
    assert done.groupby("stay_id").line.agg(lambda n: sorted(n) == [*range(1, len(n) + 1)]).all()
    assert not done.duplicated(["stay_id", "done"]).any()
    sexes = done.merge(stays).merge(people).groupby("done").sex.agg(set)
    assert (sexes["smear"], sexes["scan"], sexes["stent"]) == ({"F"}, {"M"}, {"F", "M"})


def test_results_outside_any_stay_keep_their_share(hospital):
    people, stays, _, tests = released(hospital / "run")
    real = REAL["tests"].stay_id.isna().mean()
    assert tests.stay_id.isna().mean() == pytest.approx(real, abs=0.04)
    assert tests.patient_id.isin(people.patient_id).all()
    inside = tests.merge(stays)
    assert len(inside) == tests.stay_id.count() and inside.eval("admitted <= taken <= left").all()


def test_every_file_is_described_and_sealed(hospital, tmp_path):
    release = shutil.copytree(hospital / "run/release", tmp_path / "release")
    assert frictionless.validate(str(release / "datapackage.json")).valid
    resources = json.loads((release / "datapackage.json").read_text())["resources"]
    assert [len(r["schema"].get("foreignKeys", ())) for r in resources] == [0, 1, 1, 1]
    trust = ("--trust", hospital / "site/trust/ca.pem")
    gatekeeper("verify", release, *trust)
    pd.read_csv(release / "synthetic_tests.csv")[1:].to_csv(release / "synthetic_tests.csv")
    assert "synthetic_tests" in gatekeeper("verify", release, *trust, code=4).text


def test_the_report_words_the_rules_in_both_languages(hospital):
    record = record_of(hospital / "run")
    measured = {m.metric: m for m in record.candidate(record.decision.selected).measurements}
    assert all(measured[name].score > 0.85 for name in ("rows_per_patient", "table_relations"))
    text = text_of(next((hospital / "run/release").glob("*.pdf")))
    assert "main.all_nights is the sum of nights" in text and "break none that was found" in text
    german = pages.html(cut(record).model_copy(update={"language": "de"}))
    assert "<b>main.all_nights</b> ist die Summe von <b>nights</b>" in german
    assert all(file.sha256 in german for file in record.files)


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    """The record and the report of an outside file that has copied runs, and breaks rules."""
    folder, rng = tmp_path_factory.mktemp("audit"), np.random.default_rng(0)
    real, made = simulate_histories(2000, 0), simulate_histories(2000, 1)
    made["labs"] = with_runs(made["labs"], real["labs"], ("patient_id", "day"), 20, "shifted", rng)
    for name in ("labs", "diagnoses"):
        made[name] = pd.concat([made[name], made[name][:40]])
    request = write_linked_demo(folder, 2000, 0)
    tables = yaml.safe_load(request.read_text())["tables"]
    tables["diagnoses"]["history_rules"] = [{"kind": "once", "columns": ["day"]}]
    tables["labs"]["history_rules"] = [{"kind": "not_empty"}]
    gatekeeper(
        *("audit", edited(request, tables=tables), "--synthetic", written(folder, "made", made)),
        *("--holdout", written(folder, "held", simulate_histories(1000, 2))),
        *("--site", trial_site(folder / "site"), "--out", folder / "run"),
        code=3,
    )
    return record_of(folder / "run"), text_of(next((folder / "run/audit").glob("*.pdf")))


def test_a_copied_run_in_one_history_of_a_hundred_is_refused(audited):
    outcomes = audited[0].decision.assessments["external"].outcomes
    assert [outcome.rule for outcome in outcomes if outcome.verdict == "fail"] == ["copies"]


def test_the_control_has_to_be_caught_by_its_histories_too(audited):
    control, policy = audited[0].control, audited[0].policy
    assert control.histories.finding.lower and not control.histories.marked
    unseen = Finding(rule="copies", value=0, lower=0, upper=1)
    blind = control.model_copy(update={"histories": PlantedRuns(marked=True, finding=unseen)})
    assert is_caught(control, policy) and not is_caught(blind, policy)


def test_an_outside_file_is_mended_and_barred_for_what_cannot_be(audited):
    """A tenth of its patients have no result. The diagnoses that it lists twice are left out."""
    record, _ = audited
    (file,), made = record.candidates, simulate_histories(2000, 1)
    assert file.rule_breaks == pytest.approx(2000 - made["labs"].patient_id.nunique(), abs=3)
    assert "History rules were broken" in " ".join(file.notes)
    assert record.decision.assessments["external"].barred == "clinical_rules"


def test_a_broken_rule_that_the_request_lacks_is_listed(audited):
    record, text = audited
    assert [(r.table, r.form.kind) for r in record.usefulness.unkept_rules] == [("labs", "once")]
    assert "does not ask for them" in text and "No two rows have the same test + day" in text


def test_no_guarantee_is_claimed_for_histories(hospital):
    words = ("check", hospital / "request.yaml", "--site", hospital / "site")
    reply = gatekeeper(*words, "--policy", "public-dp", code=2)
    assert "not supported for visits or linked tables" in reply.text
