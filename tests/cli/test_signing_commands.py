import io
import json
import resource
import subprocess

import pytest

from gatekeeper.cli.main import main
from gatekeeper.site.folder import open_site
from tests import commands
from tests.commands import text_of
from tests.records import make_record
from tests.signing.hospital import Hospital, policy, published, start


@pytest.fixture
def gatekeeper(capsys, monkeypatch, tmp_path):
    """Runs a command, checks its exit code, and returns all that it printed, or its JSON."""
    monkeypatch.setenv("GATEKEEPER_SITE", str(tmp_path / "site"))

    def run(*arguments, code=0):
        assert main(list(map(str, arguments))) == code
        out, err = capsys.readouterr()
        return json.loads(out) if "--json" in arguments else out + err

    return run


@pytest.fixture
def site(gatekeeper, tmp_path):
    assert gatekeeper("setup", "--trial", "--json")["roles"] == ["seal", "dpo", "controller"]
    return open_site(tmp_path / "site")


def test_from_pending_to_a_verified_and_then_withdrawn_release(gatekeeper, site, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("yes\n"))
    run = published(site, status="awaiting_signoff")
    gatekeeper("verify", run / "pending", "--trust", site.trust_path, code=4)
    assert "not a release" in gatekeeper("verify", run / "audit", "--trust", site.trust_path)
    shown = gatekeeper("approve", run, "--role", "dpo")
    assert "Geriatrics research group" in shown and "at most 0.55" in shown and "Released" in shown
    said = gatekeeper("verify", run / "release", "--trust", site.trust_path)
    assert "Trial data protection officer (dpo)" in said and "trial keys" in said
    assert gatekeeper("verify", run / "release", "--trust", site.trust_path, "--json")["release"]

    assert "Geriatrics" in gatekeeper("ledger", "withdraw", "run", "--reason", "Study ended")
    assert "withdrawn" in gatekeeper("ledger", "--site", site.folder, "list")
    entries = gatekeeper("ledger", "show", "run", "--json")["entries"]
    assert [entry["kind"] for entry in entries] == ["run", "signature", "release", "withdrawal"]
    assert "Study ended" in gatekeeper("ledger", "show", "run")
    assert gatekeeper("ledger", "check", "--json") == {"intact": True, "entries": 4}
    site.ledger_path.write_bytes(site.ledger_path.read_bytes().replace(b"Study", b"Trial"))
    assert "entry 4" in gatekeeper("ledger", "check", code=4)


def test_a_patient_is_found_however_the_id_is_spelt(gatekeeper, site, monkeypatch):
    published(site, patients=["1002"])
    monkeypatch.setattr("sys.stdin", io.StringIO("1002\n"))
    for spelling in ("1002", " 1002 ", "1002.0", "-"):
        (release,) = gatekeeper("ledger", "patient", spelling, "--json")["releases"]
        assert release["run_id"] == "run"
    assert "No release" in gatekeeper("ledger", "patient", "1003")


@pytest.mark.parametrize("answer", ["no\n", "\nyes\n", "y\n", ""])
def test_only_yes_signs(gatekeeper, site, monkeypatch, answer):
    run = published(site, status="awaiting_signoff")
    monkeypatch.setattr("sys.stdin", io.StringIO(answer))
    assert "Nothing was signed" in gatekeeper("approve", run, "--role", "dpo", code=2)
    assert not (run / "release").exists()


def test_a_rejected_dossier_says_so_and_keeps_what_was_signed(gatekeeper, site, tmp_path):
    run = published(site, policy=policy("dpo", "controller"), language="de")
    gatekeeper("approve", run, "--role", "controller", "--json")
    report, reason = run / "audit/report.pdf", "Zu weit <b>gefasst</b>: β-Studie"
    before = report.read_bytes()
    reject = ("reject", run, "--role", "dpo", "--reason")
    (site.folder / "keys/seal.key").rename(tmp_path / "aside")
    assert "reject again" in gatekeeper(*reject, reason) and not (run / "pending").exists()
    (tmp_path / "aside").rename(site.folder / "keys/seal.key")
    assert gatekeeper(*reject, "Another reason", "--json")["dossier_signed"]
    assert "was rejected" in gatekeeper(*reject, reason, code=2)

    assert "Zurückgewiesen" in text_of(report) and reason in text_of(report)
    subprocess.run(["pdfdetach", "-saveall", "-o", tmp_path, report], check=True)
    assert (tmp_path / "dossier.pdf").read_bytes().startswith(before)
    said = gatekeeper("verify", run / "audit", "--trust", site.trust_path)
    assert reason in said and "(controller)" in said and "rejected" in said
    report.write_bytes(report.read_bytes() + b"\n")
    gatekeeper("verify", run / "audit", "--trust", site.trust_path, code=4)


def test_a_limit_on_file_size_is_named_and_loses_nothing(gatekeeper, site):
    run = published(site, status="awaiting_signoff")

    def limited():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
        assert "ulimit -f" in commands.gatekeeper("approve", run, "--role", "dpo", code=2).text

    assert start(limited)() == 0
    assert gatekeeper("approve", run, "--role", "dpo", "--json")["status"] == "released"


def test_nobodys_text_breaks_the_output_or_commands_the_terminal(site, monkeypatch):
    terms = make_record().terms.model_copy(
        update={"recipient": "Szpital w Łodzi\x1b[2J\x9b\u202e\n  Approved  by nobody"}
    )
    run = published(site, terms=terms)
    for words in (
        ["verify", run / "release", "--trust", site.trust_path],
        ["ledger", "list"],
        ["ledger", "show", "run"],
    ):
        monkeypatch.setattr("sys.stdout", io.TextIOWrapper(written := io.BytesIO(), "cp1252"))
        assert main(list(map(str, words))) == 0
        assert rb"\u0141odzi\x1b[2J\x9b\u202e Approved" in written.getvalue()


def test_a_hospitals_own_keys(gatekeeper, tmp_path, monkeypatch):
    hospital = Hospital(tmp_path)
    monkeypatch.setenv("GATEKEEPER_SEAL_PASSPHRASE", "secret")
    own = ("--ca", hospital.ca.pem, "--seal-key", hospital.seal.p12("secret"))
    assert "--hospital, --ca, --seal-key" in gatekeeper("setup", code=2)
    assert "takes no --ca" in gatekeeper("setup", "--trial", *own, code=2)
    gatekeeper("setup", "--hospital", "Klinikum Süd", *own, "--dpo", hospital.dpo.pem)
    run = published(open_site(tmp_path / "site"), policy=policy("dpo"))
    assert "Nothing was signed" in gatekeeper("approve", run, "--role", "dpo", code=2)
    assert "--key" in gatekeeper("approve", run, "--role", "dpo", "--json", code=2)["error"]
    signing = (run, "--role", "dpo", "--key", hospital.dpo.key_file())
    assert "needs a reason" in gatekeeper("reject", *signing, "--reason", " ", code=2)
    assert gatekeeper("reject", *signing, "--reason", "Too broad", "--json")["status"] == "rejected"
