"""Each refusal that the docs promise, brought about through the command line.

One real run waits for its sign-off, and each test works on a copy of it with its site.
"""

import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
import yaml

import gatekeeper as api
from gatekeeper.demo.falls import simulate
from gatekeeper.files import lock
from tests.commands import QUICK, drafted, edited, gatekeeper, text_of, trial_site
from tests.signing.hospital import Hospital, clock_at, mail_server

pytestmark = pytest.mark.usefixtures("unsteered")

COLUMNS = "patient_id age sex ward haemoglobin creatinine previous_falls mobility sedatives fall"
ROWS = simulate(1500, 0)[COLUMNS.split()]
RECIPIENT = "Łódź\r\nBcc: outsider@example.org\r\n\r\n=?utf-8?q?=0ABcc:_x@example.org?="
RUN = ("run", "request.yaml", "--out", "run", *QUICK)
APPROVE = ("approve", "run", "--role", "dpo")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("promises") / "hospital"
    request = drafted(ROWS, folder, "--target", "fall")
    policy = gatekeeper("policy", "show", "controlled-research")
    (folder / "policy.yaml").write_text(yaml.safe_dump(dict(policy) | {"signoff": ["dpo"]}))
    (folder / "opt-outs.txt").write_text(f"{ROWS.patient_id[0]}\n")
    edited(request, policy="policy.yaml", opt_out={"path": "opt-outs.txt"}, recipient=RECIPIENT)
    run = gatekeeper(
        "run", request, "--out", folder / "run", *QUICK, "--site", trial_site(folder / "site")
    )
    assert run["status"] == "awaiting_signoff"
    return folder, folder.rename(folder.with_name("untouched"))


@pytest.fixture(autouse=True)
def here(original, monkeypatch):
    """A fresh copy, at the path that the record and the ledger know."""
    folder, untouched = original
    monkeypatch.chdir(shutil.copytree(untouched, folder))
    monkeypatch.setenv("GATEKEEPER_SITE", "site")
    yield folder
    monkeypatch.undo()
    shutil.rmtree(folder)


def refused(*words, code=2):
    return gatekeeper(*words, code=code)["error"]


def append(file, content):
    with file.open("ab") as stream:
        stream.write(content)


def limit(folder, name, value):
    privacy = yaml.safe_load((folder / "policy.yaml").read_text())["privacy"]
    privacy[name]["limit"] = value
    edited(folder / "policy.yaml", privacy=privacy)


def data(folder, rows):
    rows.to_csv(folder / "data.csv", index=False)


def twice_under_another_name(folder):
    data(folder, pd.concat([ROWS, ROWS.assign(creatinine=ROWS.creatinine + 0.1)]))
    columns = yaml.safe_load((folder / "request.yaml").read_text())["columns"]
    columns["patient_id"] = {"type": "category"}
    edited(folder / "request.yaml", columns=columns, opt_out=None)


def numbered(folder, opt_outs):
    data(folder, ROWS.assign(patient_id=range(1, len(ROWS) + 1)))
    (folder / "opt-outs.txt").write_text(opt_outs)


def with_visits(folder, patients, **changes):
    rows = pd.DataFrame({"patient_id": patients}).assign(pulse=lambda f: 60 + f.index % 30)
    rows.assign(pain=rows.index % 7).to_csv(folder / "visits.csv", index=False)
    columns = {name: {"type": "integer"} for name in ("pulse", "pain")}
    columns["patient_id"] = {"type": "text", "role": "patient_id"}
    visits = {"data": {"path": "visits.csv"}, "link": {"column": "patient_id"}, "columns": columns}
    edited(folder / "request.yaml", tables={"visits": visits}, **changes)


def with_lists(folder):
    ROWS.assign(ward=[[ward] for ward in ROWS.ward]).to_parquet(folder / "data.parquet")
    edited(folder / "request.yaml", data={"path": "data.parquet"})


def with_separation(folder):
    data(folder, ROWS.assign(sedatives=ROWS.fall))
    edited(folder / "request.yaml", analyses=[{"formula": "logistic: fall ~ sedatives"}])


BEFORE_TRAINING = {
    "`recipent` is not a known": lambda f: edited(f / "request.yaml", recipent="Us"),
    "`signof` is not a known": lambda f: edited(f / "policy.yaml", signof=[]),
    "membership": lambda f: limit(f, "membership", 60),
    "surname": lambda f: data(f, ROWS.assign(surname="Anyone")),
    "patient id": twice_under_another_name,
    "opt-out": lambda f: numbered(f, "1,015\n"),
    "spreadsheet": lambda f: numbered(f, "1.23457E+11\n"),
    "opt-outs.txt": lambda f: (f / "opt-outs.txt").unlink(),
    "encoding": lambda f: append(f / "data.csv", "Müller".encode("cp1252")),
    "Excel": lambda f: edited(f / "request.yaml", output={"format": "xlsx", "rows": 2_000_000}),
    "larger than": lambda f: append(f / "request.yaml", b"#" * 1_000_001),
    "orphans": lambda f: with_visits(f, [*ROWS.patient_id, "nobody"]),
    "differential privacy": lambda f: with_visits(f, ROWS.patient_id, policy="public-dp"),
    "lists": with_lists,
    "cannot be fitted": with_separation,
    "seal.key": lambda f: (f / "site/keys/seal.key").unlink(),
    "secret": lambda f: append(f / "site/secret", b"\n"),
}


@pytest.mark.parametrize("cause", BEFORE_TRAINING)
def test_check_and_run_refuse_before_any_training(here, cause):
    BEFORE_TRAINING[cause](here)
    assert cause in refused("check", "request.yaml")
    assert cause in refused("run", "request.yaml", "--out", "again", "--effort", "quick")
    assert not (here / "again").exists()


def test_a_first_row_that_is_a_patient_is_not_taken_for_the_names(here):
    ROWS.to_csv(here / "data.csv", index=False, header=False)
    assert ROWS.patient_id[0] not in refused("inspect", "data.csv")


def test_check_names_a_template_that_is_ignored_and_refuses_a_faulty_one(here):
    (templates := here / "site/templates").mkdir()
    edited(here / "site/site.yaml", templates="templates")
    (templates / "decision.html").write_text("Passed")
    assert "ignored: decision.html" in gatekeeper("check", "request.yaml").text
    (templates / "letterhead.html").write_text("{% if")
    assert "letterhead.html" in refused("check", "request.yaml")


def test_a_query_cannot_write(here, monkeypatch):
    monkeypatch.setenv("WARD_URL", f"sqlite:///{here / 'ward.sqlite'}")
    with closing(sqlite3.connect(here / "ward.sqlite")) as database:
        ROWS.to_sql("stays", database, index=False)
        source = {"url_env": "WARD_URL", "query": "DELETE FROM stays RETURNING *"}
        refused("check", edited(here / "request.yaml", data={"database": source}))
        assert database.execute("SELECT count(*) FROM stays").fetchone() == (len(ROWS),)


def test_the_cap_on_releases_counts_a_file_that_only_waits(here):
    edited(here / "policy.yaml", caps={"releases": 1})
    run = gatekeeper("run", "request.yaml", "--out", "again", "--fresh", *QUICK, code=3)
    assert run["obstacles"] == ["release_cap"] and not run["candidates"]


def test_a_file_with_copies_and_noise_misses_the_rules_on_both(here):
    noise = ROWS.apply(np.random.default_rng(0).permutation)
    copies = ROWS[:150].assign(fall=noise.fall[:150])
    pd.concat([copies, noise[150:].assign(age=noise.age - 15)]).to_csv("theirs.csv", index=False)
    simulate(700, 1)[ROWS.columns].to_csv("unseen.csv", index=False)
    edited(here / "request.yaml", opt_out=None)
    words = ("--synthetic", "theirs.csv", "--holdout", "unseen.csv", "--out", "audited")
    run = gatekeeper("audit", "request.yaml", *words, "--site", trial_site(here / "b"), code=3)
    assert {"copies", "lift_kept"} <= set(run["candidates"][0]["reason"].split(", "))
    assert gatekeeper("verify", "audited/audit", "--trust", "b/trust/ca.pem")["status"] == "refused"


def test_no_file_leaves_past_a_missed_control_a_clinical_rule_or_the_cap_on_epsilon(here):
    always = {"column": "haemoglobin", "given": "sex", "values": ["F", "M"]}
    rules = [{"kind": kind, **always} for kind in ("absent", "present")]
    edited(here / "request.yaml", rules=rules)
    edited(here / "policy.yaml", control_share=0.001, caps={"epsilon": 1}, refits=0)
    words = ("--out", "again", "--effort", "quick", "--models", "boosted,privbayes")
    run = gatekeeper("run", "request.yaml", *words, "--site", trial_site(here / "b"), code=3)
    reasons = " ".join(candidate["reason"] for candidate in run["candidates"])
    assert "control_not_caught" in run["obstacles"]
    assert "breaks clinical rules" in reasons and "over the cap on ε" in reasons


def test_a_withdrawal_reaches_a_reissue_and_purge_leaves_no_copy(here):
    gatekeeper(*APPROVE)
    edited(here / "request.yaml", recipient="Another group")
    second = gatekeeper("run", "request.yaml", "--out", "second", *QUICK)
    gatekeeper("approve", "second", "--role", "dpo")
    done = gatekeeper("ledger", "withdraw", second["run_id"], "--reason", "A patient objected.")
    assert [each["recipient"][:4] for each in done["recipients"]] == ["Łódź", "Anot"]
    assert "Another group" in text_of(done["notice"])
    gatekeeper("purge", "--expired")
    assert not list(here.rglob("synthetic*")) and len(list(here.glob("*/*/report.pdf"))) == 4


def test_training_patients_are_no_holdout(here):
    edited(here / "request.yaml", opt_out=None)
    theirs = ("--synthetic", "run/pending/synthetic.csv", "--out", "audited")
    assert "holdout" in refused("audit", "request.yaml", *theirs, "--holdout", "data.csv")
    alone = gatekeeper("audit", "request.yaml", *theirs, code=3)
    assert "no_holdout" in alone["obstacles"] and not alone["file"]
    assert "No signature can release it" in refused("approve", "audited", "--role", "dpo")


def test_an_outside_file_may_not_stand_on_patients_who_opted_out():
    theirs = ("--synthetic", "run/pending/synthetic.csv", "--out", "audited")
    assert "opted out" in refused("audit", "request.yaml", *theirs)


def test_a_folder_is_never_overwritten_nor_shared(here):
    assert "never overwritten" in refused(*RUN, "--seed", "1")
    assert "never overwritten" in refused("setup", "--trial")
    with lock(here / "run"):
        assert "Another gatekeeper command" in refused(*RUN)


@pytest.mark.parametrize(
    "name",
    [
        "pending/synthetic.csv",
        "pending/datapackage.json",
        "pending/report.pdf",
        "audit/record.json",
    ],
)
def test_nothing_changed_is_signed(here, name):
    file = here / "run" / name
    file.write_bytes(file.read_bytes().replace(b"1", b"2", 1))
    refused(*APPROVE, code=4)
    assert not (here / "run/release").exists()


def test_a_patient_who_has_opted_out_since_stops_the_sign_off(here):
    append(here / "opt-outs.txt", f" {ROWS.patient_id[7].lower()} \r\n".encode())
    said = refused(*APPROVE)
    assert "1 of its patients opted out" in said and ROWS.patient_id[7] not in said


def test_an_expired_decision_is_not_signed():
    with clock_at(datetime.now(UTC) + timedelta(days=367)):
        assert "decision expired" in refused(*APPROVE)


def test_only_the_roles_own_key_signs():
    assert "belongs to no certificate" in refused(*APPROVE, "--key", "site/keys/controller.key")
    assert "no signature as controller" in refused("approve", "run", "--role", "controller")
    assert "holds its PIN" in refused(*APPROVE, "--key", "pkcs11:token=t?pin-value=1")


@pytest.mark.parametrize("change", ["DELETE FROM entries", "UPDATE entries SET kind = 'purge'"])
def test_a_changed_ledger_stops_every_run_and_sign_off(here, change):
    with closing(sqlite3.connect(here / "site/ledger.sqlite")) as ledger, ledger:
        ledger.execute(change)
    for words in (RUN, APPROVE, ("ledger", "check")):
        assert "is broken" in refused(*words, code=4)


def test_a_release_verifies_only_whole_signed_and_under_its_own_trust_file(here):
    trust = ("--trust", "site/trust/ca.pem")
    assert "signature of the dpo" in refused("verify", "run/pending", *trust, code=4)
    gatekeeper(*APPROVE)
    assert gatekeeper("verify", "run/release", *trust)["release"]
    released = pd.read_csv("run/release/synthetic.csv", dtype=str)
    assert not released.isin(set(ROWS.patient_id)).any(axis=None)
    assert not gatekeeper("ledger", "patient", ROWS.patient_id[0])["releases"]  # opted out
    assert gatekeeper("ledger", "patient", ROWS.patient_id[1])["releases"]
    append(here / "run/release/synthetic.csv", b"\n")
    (here / "run/release/real.csv").touch()
    other = trial_site(here / "other") / "trust/ca.pem"
    said = refused("verify", "run/release", "--trust", other, code=4)
    assert "SHA-256 differs" in said and "real.csv" in said and "does not lead" in said


def test_a_revocation_list_that_is_out_of_date_stops_runs(here):
    hospital = Hospital(here)
    shutil.rmtree(here / "site")
    site = hospital.site()
    shutil.copy(hospital.ca.revoke(next_update=-1), site.folder / "trust/crl")
    assert "out of date" in refused(*RUN)


@pytest.mark.parametrize("key", ["purpose", "recipient"])
def test_only_a_trial_site_runs_a_request_for_nobody(here, key):
    edited(here / "request.yaml", **{key: "Not stated"})
    gatekeeper("check", "request.yaml")
    shutil.rmtree(here / "site")
    Hospital(here).site()
    for words in (RUN, ("check", "request.yaml")):
        assert f"states no {key}" in refused(*words)
    assert not gatekeeper("ledger", "list")["runs"]


def test_a_second_request_waits_for_the_first_ones_sign_off_and_then_shares_its_file(here):
    edited(here / "request.yaml", recipient="Another group")
    second = ("run", "request.yaml", "--out", "second", *QUICK)
    assert gatekeeper("check", "request.yaml")["status"] == "deferred"
    assert gatekeeper("check", "request.yaml", "--fresh")["basis"] == "new"
    reply = gatekeeper(*second)
    assert (reply["status"], reply["patients_needed"]) == (
        "deferred",
        0,
    ) and "sign-off" in reply.text
    assert len(gatekeeper("ledger", "list")["runs"]) == len(gatekeeper("status")["deferred"]) == 1
    gatekeeper(*APPROVE)
    reply = gatekeeper(*second)
    assert (reply["status"], reply["basis"]) == ("awaiting_signoff", "reissue")
    assert not gatekeeper("status")["deferred"]


def with_mail(here, port, **settings):
    to = {"it": "it@example.org", "dpo": ["dpo@example.org"], "requester": "study@example.org"}
    mail = {"host": "127.0.0.1", "port": port, "sender": "gatekeeper@example.org", "to": to}
    edited(here / "site/site.yaml", mail=mail | {"security": "none"} | settings)


def test_mail_outlasts_a_dead_server_and_reaches_only_the_officer_once(here):
    with mail_server() as (port, _):
        with_mail(here, port)
    run = gatekeeper(*RUN)
    assert run["status"] == "awaiting_signoff" and "No mail could be sent" in run.text
    with mail_server() as (port, received):
        with_mail(here, port)
        api.run("request.yaml", "run", "site", api.Options(effort="quick", models=("boosted",)))
        assert received
        gatekeeper(*RUN)
    ((addresses, message),) = received
    assert addresses == ["dpo@example.org"] and "Bcc" not in message
    assert f"{run['run_id']} waits for sign-off" in message["Subject"]
    assert "Łódź" in message.get_content() and "--role dpo" in message.get_content()


def test_a_refusal_and_a_failure_are_mailed_without_a_patients_value(here):
    edited(here / "policy.yaml", caps={"attempts": 1})
    edited(shutil.copy(here / "request.yaml", here / "bad.yaml"), data={"path": "bad.csv"})
    ROWS.to_csv(here / "bad.csv", index=False, header=False)
    with mail_server() as (port, received):
        with_mail(here, port)
        words = ("request.yaml", "bad.yaml", "--out", "runs", "--fresh", *QUICK)
        capped, _ = gatekeeper("run", *words, code=2)["runs"]
    assert capped["obstacles"] == ["attempt_cap"]
    assert [(to, message["Subject"].split()[-1]) for to, message in received] == [
        (["study@example.org"], "refused"),
        (["it@example.org", "study@example.org"], "failed"),
    ]
    assert not any("P0-0" in message.get_content() for _, message in received)


def test_mail_goes_only_over_the_encryption_that_was_asked_for(here, monkeypatch):
    monkeypatch.setenv("GATEKEEPER_SMTP_PASSWORD", "sesame")
    ca = Hospital(here).ca
    for tls, trusted in ((None, False), (ca, False), (ca, True)):
        append(here / "site/trust/ca.pem", ca.pem.read_bytes() * trusted)
        with mail_server(tls, password="sesame") as (port, received):
            with_mail(here, port, security="starttls", user="gatekeeper")
            said = gatekeeper("run", "absent.yaml", "--out", "again", code=2).text
        assert bool(received) == trusted != ("No mail could be sent" in said)
    for wrong in ({"user": "gatekeeper"}, {"sender": "a@example.org\nBcc: b@example.org"}):
        with_mail(here, port, **wrong)
        assert "mail" in refused("ledger", "list")
