"""A cohort's life after its first release, through the real commands."""

import io
import re
import shutil
from datetime import timedelta
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import yaml

from gatekeeper.cohort.extract import read_extract
from gatekeeper.cohort.split import is_holdout
from gatekeeper.core.decision import replay
from gatekeeper.core.measurement import Finding
from gatekeeper.core.record import Record
from gatekeeper.core.reuse import lift_over_parts
from gatekeeper.core.shareable import cut
from gatekeeper.formats.documents import load_request
from gatekeeper.ledger.store import open_ledger
from gatekeeper.release import copies, publish
from tests.commands import SECRET, edited, gatekeeper, text_of
from tests.ledger.conftest import FIRST, Hospital, admissions, enter_without_snapshot
from tests.records import shipped_policy


def bound(record):
    findings = record.candidate(record.decision.selected).findings
    return next(finding.upper for finding in findings if finding.rule == "membership")


def verifies(hospital, name):
    folder = hospital.folder / name / "run/release"
    return gatekeeper("verify", folder, "--trust", hospital.site / "trust/ca.pem")


def policy_file(hospital, membership=0.6, **changes):
    policy = shipped_policy("controlled-research").model_dump(mode="json") | changes
    policy["privacy"]["membership"]["limit"] = membership
    path = hospital.folder / "policy.yaml"
    path.write_text(yaml.safe_dump(policy))
    return str(path)


def foreseen(hospital, rows, *flags, **changes):
    shutil.rmtree(hospital.folder / "asked", ignore_errors=True)
    return hospital.command("check", hospital.request("asked", rows, **changes), *flags)


def test_a_second_recipient_gets_the_same_file_under_their_own_sign_off(hospital):
    first = hospital.record("first")
    policy = policy_file(hospital, signoff=["dpo"], caps={"releases": 1})
    request = hospital.request("second", admissions(FIRST), policy=policy)
    reply = hospital.run(request)
    assert (reply["status"], reply["basis"]) == ("awaiting_signoff", "reissue")
    assert (reply["builds_on"], reply["rows"]) == (first.run_id, first.file.rows)
    hospital.command("approve", request.parent / "run", "--role", "dpo")
    assert hospital.file("second").read_bytes() == hospital.file("first").read_bytes()
    assert verifies(hospital, "second") and bound(hospital.record("second")) == bound(first)
    report = text_of(request.parent / "run/release/report.pdf")
    assert (
        "Reissue of an approved file" in report
        and "Group second" in report
        and "Group first" not in report
    )

    history = foreseen(hospital, admissions(FIRST))["history"]
    assert (history["release_count"], history["attempts"]) == (1, 1)
    assert len(hospital.command("ledger", "patient", "H70000007")["releases"]) == 2
    withdrawn = hospital.command("ledger", "withdraw", first.run_id, "--reason", "An error")
    assert [each["recipient"] for each in withdrawn["recipients"]] == [
        "Group first",
        "Group second",
    ]
    after = foreseen(hospital, admissions(FIRST))
    assert after["basis"] == "new" and "was withdrawn" in after.text


def test_some_columns_go_out_under_new_names_with_a_new_analysis(hospital):
    rows = admissions(FIRST).drop(columns=["hb", "ward"]).rename(columns={"crp": "marker"})
    rows["patient_id"] = [f"X{90_000_000 - n}" for n in range(FIRST)]
    analysis = {"formula": "logistic: died ~ age + marker", "required": False}
    assert hospital.run(hospital.request("some", rows, analyses=[analysis]))["basis"] == "reissue"
    earlier, now = (pd.read_csv(hospital.file(name), dtype=str) for name in ("first", "some"))
    assert now.equals(earlier.rename(columns={"crp": "marker"})[list(rows)[1:]])
    record = hospital.record("some")
    assert verifies(hospital, "some") and record.reuse.retested and record.reuse.figures == 2
    assert all(contrast.synthetic for contrast in record.usefulness.analyses[0].contrasts)
    assert bound(hospital.record("first")) < bound(record) < 0.6
    history = foreseen(hospital, admissions(FIRST))["history"]
    assert [r["basis"] for r in history["releases"]] == ["new", "reissue"]
    assert history["release_count"] == 1
    corrected = rows.assign(age=rows["age"] + (rows.index < 200))
    hospital.run(hospital.request("later", corrected, analyses=[analysis]))
    assert hospital.record("later").reuse.figures == 2  # the same analysis, but other estimates


def test_no_estimate_of_version_2_is_sealed_again_unfitted(hospital, monkeypatch):
    find, analysis = copies.find, {"formula": "logistic: died ~ age", "required": False}
    request = hospital.request("again", admissions(FIRST), analyses=[analysis])

    def older(*arguments):
        copy = find(*arguments)
        record = copy.record.model_copy(update={"version": 2, "request": load_request(request)})
        return copies.Copy(record, copy.written, copy.files)

    monkeypatch.setattr(copies, "find", older)
    assert hospital.run(request)["basis"] == "reissue"
    (fitted,) = hospital.record("again").usefulness.analyses
    assert fitted.contrasts and hospital.record("again").reuse.retested


def test_a_file_of_version_2_whose_histograms_give_patients_away_is_not_reused(
    hospital, monkeypatch
):
    find, rng, real = copies.find, np.random.default_rng(0), admissions(FIRST)
    request = hospital.request("again", real)
    extract = read_extract(load_request(request))
    members = extract.of(~is_holdout(extract.keys, SECRET)).cohort.records

    def older(*arguments):
        copy = find(*arguments)
        file = pd.read_csv(io.BytesIO(copy.files["synthetic.csv"]))
        exact = {name: np.resize(rng.permutation(members[name]), len(file)) for name in file}
        leaked = {"synthetic.csv": file.assign(**exact).to_csv(index=False).encode()}
        return copies.Copy(copy.record.model_copy(update={"version": 2}), copy.written, leaked)

    monkeypatch.setattr(copies, "find", older)
    reply = hospital.command("check", request)
    assert reply["basis"] == "new" and "may give patients away" in reply.text


def changed(rows, count):
    return rows.assign(hb=rows["hb"] + (rows.index < count))


NOT_REUSED = {
    "a subgroup": (admissions(FIRST).query("age > 50"), {}, "are not in this cohort"),
    "another column": (admissions(FIRST).assign(k=lambda r: r.index % 9), {}, "lacks the column"),
    "stale rows": (changed(admissions(FIRST), 600), {}, "600 of its patients have changed"),
    "a stricter policy": (admissions(FIRST), {"policy": "public-dp"}, "does not meet the policy"),
    "a required analysis": (admissions(FIRST), {"analyses": ["logistic: died ~ age"]}, "required"),
}


@pytest.mark.parametrize("case", NOT_REUSED)
def test_a_file_is_reused_only_where_it_stands_for_the_request(first_release, case):
    rows, changes, reason = NOT_REUSED[case]
    reply = foreseen(first_release, rows, **changes)
    assert (reply["basis"], reply["builds_on"]) == ("new", None) and reason in reply.text
    assert reply["history"]["release_count"] == 1


def test_an_opt_out_ends_reuse_unless_the_policy_allows_it(hospital):
    (hospital.folder / "out.txt").write_text("H70000007\n")
    listed = {"opt_out": {"path": str(hospital.folder / "out.txt")}}
    renamed = admissions(FIRST).assign(patient_id=lambda rows: "N" + rows["patient_id"])
    for rows in (admissions(FIRST), admissions(FIRST)[2:], renamed[2:], renamed):
        reply = foreseen(hospital, rows, **listed)
        assert reply["basis"] == "new" and "opted out since" in reply.text
    policy = policy_file(hospital, reuse={"after_opt_out": True}, signoff=["dpo"])
    request = hospital.request("allowed", admissions(FIRST), policy=policy, **listed)
    assert hospital.run(request)["basis"] == "reissue"
    hospital.command("approve", request.parent / "run", "--role", "dpo")
    assert "have opted out since" in text_of(request.parent / "run/release/report.pdf")


def test_a_refusal_that_earlier_releases_cause_is_foreseen_and_named(hospital):
    policy = policy_file(hospital, membership=round(bound(hospital.record("first")) - 0.002, 3))
    request = hospital.request("again", admissions(FIRST), policy=policy)
    assert hospital.command("check", request, "--fresh")["obstacles"] == ["earlier_releases"]
    reply = hospital.run(request, code=3)
    assert reply["obstacles"] == ["earlier_releases"] and "Earlier releases" in reply["advice"][0]
    assert "leave too little room" in text_of(request.parent / "run/audit/report.pdf")[:1500]


def test_a_damaged_copy_is_never_reused_and_can_be_restored(hospital, first_release):
    (copy,) = hospital.site.glob("files/*/synthetic.csv")
    copy.write_bytes(copy.read_bytes()[:-20])
    assert foreseen(hospital, admissions(FIRST))["basis"] == "reissue"  # from the run's own folder
    made_in = first_release.folder / "first/run"
    away = made_in.rename(made_in.with_name("away"))
    try:
        request = hospital.request("second", admissions(FIRST))
        assert "ledger restore" in hospital.run(request, code=2).text
        assert len(hospital.command("ledger", "list")["runs"]) == 1
        hospital.command("ledger", "restore", hospital.folder / "first/run")
    finally:
        away.rename(made_in)
    assert copy.read_bytes() == hospital.file("first").read_bytes()


def test_a_release_of_an_earlier_version_is_found_by_its_folder_or_asked_for(hospital):
    record, folder = hospital.record("first"), hospital.folder / "first/run"
    shutil.rmtree(hospital.site / "files")
    (hospital.site / "ledger.sqlite").write_bytes(b"")
    (hospital.site / "ledger.head").unlink()
    with open_ledger(hospital.site / "ledger.sqlite", SECRET) as ledger:
        facts = {"folder": str(folder), "file_sha256": record.file.sha256}
        source = read_extract(record.request).source
        enter_without_snapshot(ledger, source, record.run_id, **facts)
    assert foreseen(hospital, admissions(FIRST))["basis"] == "reissue"
    with mock.patch("gatekeeper.pipeline.reuse.choice.date") as calendar:
        calendar.today.return_value = record.expires + timedelta(1)
        longer = policy_file(hospital, valid_days=1000)
        assert "has expired" in foreseen(hospital, admissions(FIRST), policy=longer).text
    sent = (folder / "release").rename(hospital.folder / "sent")
    assert (
        "ledger restore"
        in hospital.command("check", hospital.folder / "first/request.yaml", code=2).text
    )
    hospital.command("ledger", "restore", folder / "audit", sent)
    shutil.rmtree(folder)
    reply = foreseen(hospital, changed(admissions(FIRST + 500), 9))
    assert (reply["basis"], reply["newcomers"]) == ("extension", 500)


def test_a_run_releases_nothing_if_its_file_is_withdrawn_meanwhile(hospital, monkeypatch):
    def withdrawing(*_):
        hospital.command("ledger", "withdraw", hospital.record("first").run_id, "--reason", "Error")
        return stage(*_)

    stage = publish._stage
    monkeypatch.setattr(publish, "_stage", withdrawing)
    reply = hospital.run(hospital.request("second", admissions(FIRST)), code=2)
    assert "was withdrawn" in reply["error"] and not hospital.file("second").exists()


def test_too_few_newcomers_are_deferred(hospital):
    request = hospital.request("soon", admissions(FIRST + 40))
    outlook, reply = (
        hospital.command("check", request, "--models", "boosted"),
        hospital.run(request),
    )
    assert outlook["status"] == reply["status"] == "deferred"
    assert 100 < reply["patients_needed"] == outlook["patients_needed"] < 300
    assert hospital.run(request)["unchanged"] and not (request.parent / "run").exists()
    assert len(hospital.command("status")["deferred"]) == 1
    assert len(hospital.command("ledger", "list")["runs"]) == 1


@pytest.fixture(scope="module")
def extended(first_release, tmp_path_factory):
    """The newcomers have a new ward, and twenty earlier records were corrected."""
    hospital = Hospital(tmp_path_factory.mktemp("extended") / "hospital")
    shutil.copytree(first_release.folder, hospital.folder)
    rows = changed(admissions(FIRST + 1500), 20)
    rows.loc[(rows.index >= FIRST) & (rows["ward"] == "east"), "ward"] = "west"
    policy = policy_file(hospital, membership=0.65, caps={"releases": 1})
    return hospital, hospital.run(hospital.request("grown", rows, policy=policy), "--keep-work")


def test_an_extension_adds_rows_for_the_newcomers_and_reads_nobody_else(extended):
    hospital, reply = extended
    first, record = hospital.record("first"), hospital.record("grown")
    assert (reply["status"], reply["basis"]) == ("released", "extension")
    assert reply["builds_on"] == first.run_id and verifies(hospital, "grown")
    assert hospital.file("grown").read_bytes().startswith(hospital.file("first").read_bytes())
    added = pd.read_csv(hospital.file("grown"))[first.file.rows :]
    assert reply["rows"] == first.file.rows + len(added) and len(added) == 1500
    assert 0.28 < (added["ward"] == "west").mean() < 0.39 and "east" not in set(added["ward"])
    work = hospital.folder / "grown/run/work"
    read = pd.concat(pd.read_parquet(work / f"{side}.parquet") for side in ("train", "holdout"))
    assert set(read["patient_id"]) == set(admissions(3000)["patient_id"][FIRST:].str.lower())
    assert [(part.patients, part.changed) for part in record.reuse.parts] == [
        (FIRST, 20),
        (1500, 0),
    ]
    assert bound(record) >= bound(first)
    assert record.usefulness.distributions and not cut(record).usefulness.distributions
    shown = {f.rule: f for f in record.candidate(record.decision.selected).findings}
    for rule in ("singling_out", "linkability", "inference"):
        found = [f.upper for part in record.reuse.parts for f in part.findings if f.rule == rule]
        assert shown[rule].upper == max(found) > min(found)
    said = text_of(hospital.folder / "grown/run/release/report.pdf")
    assert "no earlier release about the new patients" in said and "side by side" not in said
    assert "is about the newest rows and their patients alone" in said
    # Chance alone gives 1.5, and the added half was partly learnt from the first.
    factor = re.search(r"multiply the standard error by at least (\d\.\d)", said)[1]
    assert float(factor) >= 1.7 and f"at least {factor}" in record.codebook.package.description


def test_an_extended_file_is_reissued_whole_and_counts_once_for_each_patient(extended):
    hospital, grown = extended
    request = edited(hospital.folder / "grown/request.yaml", recipient="Another group")
    reply = hospital.command("run", request, "--out", hospital.folder / "third/run")
    assert (reply["basis"], reply["builds_on"]) == ("reissue", grown["run_id"])
    assert hospital.file("third").read_bytes() == hospital.file("grown").read_bytes()
    history = hospital.record("third").history
    assert (history.release_count, history.groups) == (1, ((0,), (1,)))
    assert bound(hospital.record("third")) == bound(hospital.record("grown"))


def test_an_earlier_part_that_breaks_the_policy_does_not_replay(extended):
    record = extended[0].record("grown").model_dump()
    for finding in record["reuse"]["parts"][0]["findings"]:
        if finding["rule"] == "linkability":
            finding["upper"] = 0.9
    assert "earlier rows do not meet" in replay(Record.model_validate(record))[0]


@pytest.mark.long
def test_a_new_file_is_attacked_together_with_the_earlier_one(hospital):
    rows = admissions(FIRST + 400).rename(columns={"hb": "haemoglobin"}).drop(columns="ward")
    request = hospital.request("anew", rows, policy=policy_file(hospital, membership=0.75))
    assert hospital.run(request, "--fresh")["basis"] == "new"
    record = hospital.record("anew")
    rehearsal = record.candidate(record.decision.selected).rehearsal
    assert rehearsal.attacked_with == 1 and 0.5 <= rehearsal.together < bound(record)
    assert bound(record) > max(rehearsal.alone_upper, bound(hospital.record("first")))


def test_a_part_whose_lift_cannot_be_measured_lowers_the_files_bound_by_its_share():
    earlier = Finding(rule="lift_kept", value=1, lower=0.9, upper=1.1, patients=900)
    unknown = Finding(rule="lift_kept", status="not_applicable")
    assert lift_over_parts(earlier, unknown, 100).lower == pytest.approx(
        1 - (0.09**2 + 0.1**2) ** 0.5
    )
    poor = Finding(rule="lift_kept", value=0.5, lower=0.5, upper=0.9)
    assert lift_over_parts(earlier, poor, 900).lower == pytest.approx(0.7)
