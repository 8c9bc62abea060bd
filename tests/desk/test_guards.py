"""Each guard, against a desk that the test started on loopback."""

import json
import re
import signal
import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from ipaddress import ip_address
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes

from gatekeeper.core.record import Record
from gatekeeper.desk import guard
from gatekeeper.desk.server import Tls, serving
from gatekeeper.ledger.store import open_ledger
from gatekeeper.release.verify import verify
from tests.commands import gatekeeper
from tests.desk.desks import PASSPHRASE, Visitor, with_keys
from tests.records import make_record
from tests.signing.hospital import Hospital, Party, certify, days, policy, published

BOTH = policy("dpo", "controller")


@pytest.fixture
def desk(tmp_path):
    hospital = Hospital(tmp_path)
    site = with_keys(hospital)
    run = published(site, policy=BOTH)
    with serving(site.folder) as url:
        officer = Visitor(url).signed_in()
        yield SimpleNamespace(hospital=hospital, site=site, run=run, url=url, officer=officer)


@pytest.fixture
def later(monkeypatch):
    """Moves the desk's clock on by so many minutes."""
    now = [guard.monotonic()]
    monkeypatch.setattr(guard, "monotonic", lambda: now[0])
    return lambda minutes: now.append(now.pop() + 60 * minutes)


def entries(desk, run="run"):
    shown = gatekeeper("ledger", "show", run, "--site", desk.site.folder)
    return [entry["kind"] for entry in shown["entries"]][1:]


def test_the_command_prints_its_address_first_and_logs_nothing_of_a_visit(tmp_path):
    site = with_keys(Hospital(tmp_path))
    published(site, policy=BOTH)
    command = [sys.executable, "-m", "gatekeeper", "desk", "--site", site.folder, "--json"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True) as process:
        try:
            url = json.loads(process.stdout.readline())["url"]
            assert url.startswith("http://127.0.0.1:")
            officer = Visitor(url).signed_in()
            assert officer.do("approve", passphrase="not the passphrase").status == 403
            form = officer.get("/patient").form("patient")
            found = officer.post("/patient", form | {"id": "P-1001"})
            assert "Geriatrics" in found.text and b"P-1001" not in found.content
        finally:
            process.send_signal(signal.SIGTERM)
        assert (*process.communicate(), process.returncode) == ("", "", 0)


def test_without_the_secret_a_visitor_gets_nothing(desk):
    stranger, form = Visitor(desk.url), desk.officer.get("/runs/run").form("approve")
    paths = ("/", "/?secret=guess", "/?secret=%C3%BC", "/runs/run", "/runs/run/dossier.pdf", "/no")
    for answer in (*map(stranger.get, paths), stranger.post("/runs/run/approve", form)):
        assert answer.status == 403 and "Open the address" in answer.text
        assert "Klinikum" not in answer.text and not stranger.cookies
    (cookie,) = desk.officer.cookies.values()
    assert cookie["httponly"] and cookie["samesite"] == "Strict" and cookie.value not in desk.url


def test_the_session_is_confined_to_a_path_that_a_stranger_cannot_learn(desk):
    root, (cookie,) = desk.officer.url.path, desk.officer.cookies.values()
    assert cookie["path"] == root and len(root) > 20
    for page in ("/", "/runs/run", "/patient", "/none"):
        links = re.findall(r'(?:href|action)="(/[^"]*)', desk.officer.get(page).content.decode())
        assert links and all(link.startswith(root) for link in links)
    stranger = Visitor(desk.url.replace(root, "/"))
    for answer in map(stranger.get, ("/", "/runs/run", "/runs//run", "/static/none")):
        assert root.strip("/") not in f"{answer.headers}{answer.content}"


def test_an_officer_whose_key_the_site_does_not_hold_can_reject_but_not_withdraw(tmp_path):
    site = Hospital(tmp_path).site()
    run = published(site, policy=BOTH)
    with serving(site.folder) as url:
        officer = Visitor(url).signed_in()
        form = officer.get("/runs/run").form("reject") | {"reason": "Too broad."}
        assert [officer.post("/runs/run/reject", form).status for _ in range(2)] == [303, 303]
        assert "Too broad." in officer.get("/runs/run").text and not (run / "pending").exists()
        published(site, "out", patients=("Q-1",))
        assert officer.post("/runs/out/withdraw", form).status == 403
    assert entries(SimpleNamespace(site=site)) == ["rejection"]


def test_a_foreign_host_name_is_refused_even_with_the_secret(desk):
    path = f"/?{desk.officer.url.query}"
    assert desk.officer.get(path, Host=f"other.example:{desk.officer.url.port}").status == 400


def test_a_forged_form_does_nothing(desk):
    form = desk.officer.get("/runs/run").form("approve")
    others = Visitor(desk.url).signed_in().get("/runs/run").form("approve")
    for fields, headers in (
        (form | {"token": ""}, {}),
        (others, {}),
        (form, {"Origin": "http://127.0.0.1:1"}),
        (form, {"Origin": "null"}),
    ):
        assert desk.officer.post("/runs/run/approve", fields, **headers).status == 403
    assert desk.officer.get("/runs/run/approve").status == 405
    assert entries(desk) == []


def test_every_answer_has_the_strict_policy_and_is_not_stored(desk):
    for path in ("/", "/runs/run", "/none", "/runs/run/dossier.pdf", "/static/desk.css"):
        headers = desk.officer.get(path).headers
        assert headers["Content-Security-Policy"].startswith("default-src 'none'")
        assert "unsafe" not in headers["Content-Security-Policy"]
        assert headers["Cache-Control"] == "no-store"


def test_a_session_ends_when_idle_when_old_and_on_signing_out(desk, later):
    later(31)
    assert desk.officer.get("/").status == 403
    busy, statuses = Visitor(desk.url).signed_in(), []
    for _ in range(17):
        later(29)
        statuses.append(busy.get("/").status)
    assert statuses == [200] * 16 + [403]
    busy.signed_in().post("/leave", busy.get("/").form("leave"))
    assert busy.get("/").status == 403


def test_wrong_passphrases_pause_the_key_in_every_session(desk, later, monkeypatch):
    monkeypatch.setenv("GATEKEEPER_DPO_PASSPHRASE", PASSPHRASE)  # the desk must not use it
    form = desk.officer.get("/runs/run").form("approve")
    guesses = [form | {"passphrase": guess} for guess in ("", *"abcdefg")]
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda guess: desk.officer.post("/runs/run/approve", guess), guesses)
        assert sorted(answer.status for answer in answers) == [403] * 5 + [429] * 3
    paused = Visitor(desk.url).signed_in().do("reject", reason="Too broad.")
    assert paused.status == 429 and "Too broad." in paused.text and entries(desk) == []
    later(16)
    assert desk.officer.post("/runs/run/approve", form).status == 303


def test_outside_a_trial_a_key_without_a_passphrase_does_not_sign(tmp_path):
    site = with_keys(Hospital(tmp_path), passphrase=None)
    published(site, policy=BOTH)
    with serving(site.folder) as url:
        assert "has no passphrase" in Visitor(url).signed_in().do("approve").text


def test_a_withdrawal_needs_an_officers_passphrase(desk):
    published(desk.site, "out", patients=("Q-1",))
    assert desk.officer.do("withdraw", "out", reason="Why", passphrase="guess").status == 403
    assert entries(desk, "out") == []
    assert desk.officer.get("/runs/out/notice.pdf").status == 404


def test_an_upload_beyond_the_limit_gets_a_page(desk):
    body = b"0" * (guard.MOST_UPLOAD_BYTES + 1)
    kind = {"Content-Type": "multipart/form-data; boundary=b"}
    answer = desk.officer.send("POST", "/runs/run/upload", body, kind)
    assert answer.status == 413 and "32 MB" in answer.text


def test_users_text_stays_text(desk):
    marked_up = '<script>alert(1)</script>"><b>{{ 7*7 }} %(x)s\u202e病'
    terms = dict.fromkeys(("purpose", "recipient", "legal_basis"), marked_up)
    terms = make_record().terms.model_copy(update=terms)
    published(desk.site, "odd", patients=("Q-1",), policy=BOTH, terms=terms)
    retyped = desk.officer.do("reject", "odd", reason=f"</textarea>{marked_up}", passphrase="")
    for answer in (desk.officer.get("/"), desk.officer.get("/runs/odd"), retyped):
        assert b"<script" not in answer.content
        assert marked_up.replace("\u202e", "[U+202E]") in answer.text


def test_nothing_but_a_runs_approved_files_can_be_fetched(desk):
    (desk.run / "work").mkdir(exist_ok=True)
    (desk.run / "work/train.parquet").write_text("real rows")
    for path in (
        "/runs/run/work/train.parquet",
        "/runs/run/pending/synthetic.csv",
        "/runs/..%2Frun/dossier.pdf",
        "/runs/../dossier.pdf",
        "/static/../base.html",
        "/static/%2e%2e/base.html",
    ):
        answer = desk.officer.get(path)
        assert answer.status == 404 and "Start from the inbox" in answer.text
    assert desk.officer.get("/runs/run/release.zip").status == 403

    released = published(desk.site, "out", patients=("Q-1",)) / "release/synthetic.csv"
    released.unlink()
    released.symlink_to(desk.run / "work/train.parquet")
    assert desk.officer.get("/runs/out/release.zip").status == 409


def test_a_double_click_and_two_officers_at_once_sign_once_each(desk):
    page = desk.officer.get("/runs/run")
    forms = [page.form("approve", role) for role in ("dpo", "dpo", "controller", "controller")]
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda form: desk.officer.post("/runs/run/approve", form), forms))
    assert {answer.status for answer in answers} == {303}
    assert entries(desk) == ["signature", "signature", "release"]
    assert len(verify(desk.run / "release", desk.site.trust_path).signatures) == 3


def test_an_approval_is_bound_to_the_report_that_was_on_screen(desk):
    published(desk.site, "other", patients=("Q-1",), policy=BOTH)
    stale = desk.officer.get("/runs/run").form("approve")
    for form in (stale, stale | {"seen": ""}):
        answer = desk.officer.post("/runs/other/approve", form)
        assert answer.status == 409 and "had on screen" in answer.text
    with mock.patch("gatekeeper.release.signoff._show_rejection"):  # its page takes a second
        assert desk.officer.do("reject", reason="Too broad.").status == 303
    assert "has been rejected" in desk.officer.post("/runs/run/approve", stale).text
    assert (entries(desk), entries(desk, "other")) == (["rejection"], [])


def test_a_changed_record_is_not_shown_and_its_run_can_only_be_rejected(desk):
    record = desk.run / "audit/record.json"
    record.write_text(record.read_text().replace("Geriatrics", "Another"))
    page = desk.officer.get("/runs/run")
    assert "Another" not in page.text and "does not verify" in page.text
    assert b"/approve" not in page.content and b"/upload" not in page.content
    assert desk.officer.do("reject", reason="It was changed.").status == 303


def test_the_inbox_notices_a_new_run_and_a_broken_ledger(desk):
    assert b"/runs/new" not in desk.officer.get("/").content
    published(desk.site, "new", patients=("Q-1",), policy=BOTH)
    page = desk.officer.get("/").content
    assert page.index(b'/runs/run"') < page.index(b'/runs/new"')
    ledger = desk.site.ledger_path
    ledger.write_bytes(ledger.read_bytes().replace(b"Geriatrics", b"Paediatric"))
    assert "is broken" in desk.officer.get("/").text


def test_the_inbox_lists_what_is_deferred_or_expires_and_pages_a_long_list(desk):
    published(desk.site, "ending", patients=("Q-1",), expires=days(3).date())
    asked = {"folder": "", "policy": "public", "purpose": "Audit", "builds_on": "ending"}
    with open_ledger(desk.site.ledger_path, desk.site.secret) as ledger:
        for number in range(17):
            more = {"recipient": f"Ward {number}.", "newcomers": 20, "patients_needed": 230}
            ledger.append("deferral", "", asked | more)
    said = desk.officer.get("/").text
    assert "About to expire 1" in said and "Ward 16. 230" in said and "2 more: Deferred" in said
    assert "Ward 0." not in said and "Ward 0." in desk.officer.get("/all/deferred?start=15").text


@pytest.mark.parametrize("language", ["en", "de"])
def test_a_run_that_version_1_left_waiting_is_shown_with_no_claim_of_todays(tmp_path, language):
    stored = Path(__file__).parents[1] / "stored/v1/awaiting_signoff/run/audit/record.json"
    record = Record.model_validate_json(stored.read_bytes())
    site = with_keys(Hospital(tmp_path))
    file = make_record().file
    published(site, record=record.model_copy(update={"file": file, "expires": days(9).date()}))
    with serving(site.folder) as url:
        page = Visitor(url).signed_in().get(f"/runs/{record.run_id}?language={language}")
    assert page.status == 200 and b"/approve" in page.content
    assert ("An earlier version" in page.text) == (language == "en")
    assert b"state unsure" in page.content  # an alarm that today would be inconclusive


def test_an_internal_fault_is_a_page_that_quotes_nothing(desk, capsys):
    with mock.patch("gatekeeper.desk.views.Case.find", side_effect=KeyError("P-1001")):
        answer = desk.officer.get("/runs/run")
    assert answer.status == 500 and "Please report" in answer.text
    assert "P-1001" not in answer.text + capsys.readouterr().err


def test_it_refuses_to_start_on_another_address_without_tls(desk):
    with mock.patch("cheroot.wsgi.Server") as server:
        said = gatekeeper("desk", "--site", desk.site.folder, "--host", "0.0.0.0", code=2)
    assert "needs TLS" in said.text and not server.called
    taken = gatekeeper("desk", "--site", desk.site.folder, "--port", desk.officer.url.port, code=2)
    assert "free port" in taken.text


def tls_for_loopback(hospital):
    party, ca = hospital.ca.issue("Desk"), hospital.ca
    names = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    own = (party.certificate.subject, party.key.public_key(), 1, days(-1), days(1))
    builder = x509.CertificateBuilder(ca.certificate.subject, *own).add_extension(names, False)
    party = Party(builder.sign(ca.key, hashes.SHA256()), party.key, party.stem)
    return Tls(party.pem, party.key_file())


def test_with_tls_the_certificate_admits_and_gives_the_role(desk):
    hospital = desk.hospital

    def visitor(party=None):
        context = ssl.create_default_context(cafile=hospital.ca.pem)
        if party:
            context.load_cert_chain(party.pem, party.key_file())
        return Visitor(url, context)

    with serving(desk.site.folder, tls=tls_for_loopback(hospital)) as url:
        assert url.startswith("https://") and "secret" not in url
        for party in (None, hospital.ca.issue("Nurse"), hospital.seal):
            answer = visitor(party).get("/")
            assert answer.status == 403 and "Klinikum" not in answer.text
        with pytest.raises(OSError):
            visitor(certify(hospital.folder, "Outsider")).get("/")

        officer, director = visitor(hospital.dpo), visitor(hospital.controller)
        own, theirs = officer.get("/runs/run"), director.get("/runs/run")
        assert b"controller-" not in own.content
        as_director = {"officer": theirs.form("approve", "controller")["officer"]}
        assert officer.post("/runs/run/approve", own.form("approve") | as_director).status == 403
        assert officer.do("approve").status == 303
        assert "Officer (Data protection officer)" in director.get("/runs/run").text

        revoked = hospital.ca.revoke(hospital.controller).read_bytes()
        (desk.site.folder / "trust/crl/root.crl").write_bytes(revoked)
        assert [each.get("/").status for each in (officer, director)] == [200, 403]
    assert entries(desk) == ["signature"]
