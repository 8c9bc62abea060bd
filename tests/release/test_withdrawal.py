"""`ledger withdraw`, and what `status` and `purge` make of a site's runs."""

import shutil
from datetime import date, timedelta

import pytest

from gatekeeper.cli.main import main
from gatekeeper.ledger.store import open_ledger
from gatekeeper.release.verify import verify
from gatekeeper.report import pages
from gatekeeper.site.trial import create_trial_site
from tests.commands import gatekeeper
from tests.signing.hospital import Hospital, policy, published

WITHDRAW = ("ledger", "withdraw", "--reason", "Patient P-1001 objected.")


@pytest.fixture
def site(tmp_path, quick_notices, monkeypatch):
    monkeypatch.setenv("GATEKEEPER_SITE", str(tmp_path / "site"))
    return create_trial_site(tmp_path / "site")


def verified(path, site, code=0):
    return gatekeeper("verify", path, "--trust", site.trust_path, code=code)


def kinds(run_id):
    return [entry["kind"] for entry in gatekeeper("ledger", "show", run_id)["entries"]]


def ids(runs):
    return [run["run_id"] for run in runs]


def test_the_notice_names_the_release_and_not_the_reason(site):
    release = published(site, language="de") / "release"
    notice = gatekeeper(*WITHDRAW, "run")["notice"]
    said = verified(notice, site)
    assert (said["status"], said["release"], said["run_id"]) == ("withdrawn", False, "run")
    assert said["notice"]["file_sha256"] == verified(release, site)["file"]["sha256"]
    page = pages.fill(
        "withdrawal.html", "de", None, notice=verify(notice, site.trust_path).notice, logo=None
    )
    assert "widerrufen" in page and "P-1001" not in page + said.text


def test_everyone_who_holds_the_rows_is_named_and_gets_a_notice(site, tmp_path):
    published(site, "first")
    with open_ledger(site.ledger_path, site.secret) as ledger:
        for name, parts, status in (
            ("second", ["first", "second"], "released"),
            ("again", ["first", "second"], "released"),
            ("third", ["first", "second", "third"], "released"),
            ("waits", ["first", "second"], "awaiting_signoff"),
            ("apart", ["apart"], "released"),
        ):
            changed = {"parts": parts, "status": status, "recipient": name.title()}
            ledger.append("run", name, ledger.entries[0].details | changed)
    done = gatekeeper(*WITHDRAW, "again", "--notice", tmp_path / "notice.pdf", "--role", "dpo")
    told = [verified(each["notice"], site)["recipient"] for each in done["recipients"]]
    assert told == ["Second", "Again", "Third"]
    assert (ids(done["stopped"]), ids(done["earlier"])) == (["waits"], ["first"])
    status = gatekeeper("status")
    assert (ids(status["released"]), status["waiting"]) == (["first", "apart"], [])
    assert "Trial data protection officer" in gatekeeper("ledger", "show", "third").text


def test_beside_its_own_release_it_ends_that_release(site):
    ours, other = (published(site, n, patients=[n]) / "release" for n in ("run", "other"))
    gatekeeper(*WITHDRAW, "run", "--notice", ours / "notice.pdf")
    shutil.copy(ours / "notice.pdf", other)
    assert "was withdrawn on" in verified(ours, site, code=4)["error"]
    assert "does not vouch for" in verified(other, site, code=4)["error"]


def test_a_changed_or_foreign_notice_is_refused(site, tmp_path):
    published(site)
    gatekeeper(*WITHDRAW, "run", "--notice", notice := tmp_path / "notice.pdf")
    assert "does not lead" in verified(notice, create_trial_site(tmp_path / "b"), code=4)["error"]
    notice.write_bytes(notice.read_bytes().replace(b"595", b"596", 1))
    assert "was changed" in verified(notice, site, code=4)["error"]


def test_a_failing_key_keeps_no_release_alive_and_the_notice_can_follow(site, tmp_path):
    run, key, notice = published(site), site.folder / "keys/seal.key", tmp_path / "notice.pdf"
    gatekeeper(*WITHDRAW, "run", "--notice", run / "release/report.pdf", code=2)
    gatekeeper(*WITHDRAW, "run", "--role", "dpo", "--key", key, code=2)
    gatekeeper("ledger", "withdraw", "run", "--reason", " ", code=2)
    assert kinds("run") == ["run"]
    key.rename(aside := tmp_path / "aside")
    assert gatekeeper(*WITHDRAW, "run")["warnings"]
    assert "is recorded" in gatekeeper(*WITHDRAW, "run", "--notice", notice, code=2)["error"]
    aside.rename(key)
    shutil.rmtree(run)
    gatekeeper(*WITHDRAW, "run", "--notice", notice)
    assert verified(notice, site)["status"] == "withdrawn" and kinds("run") == ["run", "withdrawal"]


@pytest.fixture
def runs(site):
    """One run in each state, each about patients of its own."""
    how = {
        "lasting": {},
        "ending": {"expires": date.today() + timedelta(days=10)},
        "expired": {"expires": date.today() - timedelta(days=2)},
        "withdrawn": {},
        "waiting": {"policy": policy("dpo", "controller")},
        "refused": {"status": "refused"},
    }
    made = {name: published(site, name, patients=[name], **own) for name, own in how.items()}
    gatekeeper(*WITHDRAW, "withdrawn")
    for name in ("waiting", "refused"):
        assert "cannot be withdrawn" in gatekeeper(*WITHDRAW, name, code=2)["error"]
    gatekeeper("approve", made["waiting"], "--role", "controller")
    return made


def test_status_says_what_waits_for_whom_what_was_refused_and_what_ends(runs, capsys):
    status = gatekeeper("status")
    (waiting,), (refused,) = status["waiting"], status["refused"]
    assert (waiting["folder"], waiting["missing_roles"]) == (str(runs["waiting"]), ["dpo"])
    assert "membership" in refused["reasons"]
    assert ids(status["expiring"]) == ["ending"] and ids(status["withdrawn"]) == ["withdrawn"]
    assert [run["expired"] for run in status["released"]] == [False, False, True]
    assert [cohort["files"] for cohort in status["cohorts"]] == [1] * 5
    assert main(["status"]) == 0
    assert (
        "Waiting: 1\n  waiting  Geriatrics research group: for the dpo," in capsys.readouterr().out
    )


def test_status_warns_of_certificates_and_lists_that_end_soon(tmp_path):
    hospital = Hospital(tmp_path)
    hospital.dpo = hospital.ca.issue("Leaving", until=20)
    site = hospital.site(crls=[hospital.ca.revoke(next_update=1)])
    named = [each["name"] for each in gatekeeper("status", "--site", site.folder)["credentials"]]
    assert named == ["The certificate of Leaving", "The revocation list of CN=Root"]


def test_purge_clears_only_releases_that_have_ended_and_keeps_their_reports(site, runs):
    (runs["expired"] / "release/notes.txt").touch()
    for run in runs.values():
        shutil.rmtree(run / "work")
    moved = runs["withdrawn"].rename(runs["withdrawn"].with_name("archived"))
    assert "--expired" in gatekeeper("purge", code=2)["error"]
    assert gatekeeper("purge", runs["lasting"], "--expired")["files"] == 0
    assert "expired" in gatekeeper("purge", "--expired")["runs"]
    assert gatekeeper("purge", moved, "--expired")["runs"] == ["withdrawn"]
    assert gatekeeper("purge", "--expired")["files"] == 0
    kept = {file.parents[1].name for file in site.folder.parent.glob("*/*/synthetic.csv")}
    assert kept == {"lasting", "ending", "waiting"}
    left = {file.name for file in (runs["expired"] / "release").iterdir()}
    assert left == {"report.pdf", "notes.txt"}
    assert verified(moved / "audit", site)["verified"] and kinds("expired") == ["run", "purge"]
