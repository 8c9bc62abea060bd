import json
import shutil

import pytest

from gatekeeper.cli.main import main
from gatekeeper.core.errors import InputError, VerificationError
from gatekeeper.ledger.store import open_ledger
from gatekeeper.release.verify import verify
from gatekeeper.release.withdraw import withdraw
from gatekeeper.report import pages
from gatekeeper.site.trial import create_trial_site
from tests.signing.hospital import published

REASON = "Patient P-1001 objected."


@pytest.fixture
def site(tmp_path, quick_notices):
    return create_trial_site(tmp_path / "site")


def kinds(site):
    with open_ledger(site.ledger_path, site.secret) as ledger:
        return [entry.kind for entry in ledger.entries]


def test_the_notice_names_the_release_and_not_the_reason(site, tmp_path, capsys):
    release, notice = published(site, language="de") / "release", tmp_path / "notice.pdf"
    words = ["ledger", "withdraw", "run", "--reason", REASON, "--notice", str(notice)]
    assert main([*words, "--site", str(site.folder)]) == 0
    capsys.readouterr()
    assert main(["verify", str(notice), "--trust", str(site.trust_path), "--json"]) == 0
    said = json.loads(capsys.readouterr().out)
    assert (said["status"], said["release"], said["run_id"]) == ("withdrawn", False, "run")
    assert said["notice"]["file_sha256"] == verify(release, site.trust_path).file.sha256
    page = pages.fill(
        "withdrawal.html", "de", None, notice=verify(notice, site.trust_path).notice, logo=None
    )
    assert "widerrufen" in page and "P-1001" not in page + json.dumps(said)


def test_beside_its_own_release_it_ends_that_release(site, tmp_path):
    ours, other = published(site) / "release", published(site, "other") / "release"
    withdraw(site, "run", REASON, "officer", ours / "notice.pdf")
    shutil.copy(ours / "notice.pdf", other)
    for folder, message in ((ours, "was withdrawn on"), (other, "does not vouch for")):
        with pytest.raises(VerificationError, match=message):
            verify(folder, site.trust_path)


def test_a_changed_or_foreign_notice_is_refused(site, tmp_path):
    published(site)
    withdraw(site, "run", REASON, "officer", notice := tmp_path / "notice.pdf")
    with pytest.raises(VerificationError, match="does not lead"):
        verify(notice, create_trial_site(tmp_path / "another").trust_path)
    notice.write_bytes(notice.read_bytes().replace(b"595", b"596", 1))
    with pytest.raises(VerificationError, match="was changed"):
        verify(notice, site.trust_path)


def test_a_failing_key_keeps_no_release_alive_and_the_notice_can_follow(site, tmp_path):
    run, key, notice = published(site), site.folder / "keys/seal.key", tmp_path / "notice.pdf"
    with pytest.raises(InputError, match="Nothing was withdrawn"):
        withdraw(site, "run", REASON, "officer", run / "release/report.pdf")
    key.rename(aside := tmp_path / "aside")
    with pytest.raises(InputError, match="withdrawal is recorded"):
        withdraw(site, "run", REASON, "officer", notice)
    aside.rename(key)
    shutil.rmtree(run)
    withdraw(site, "run", REASON, "officer", notice)
    assert verify(notice, site.trust_path).status == "withdrawn"
    assert kinds(site) == ["run", "withdrawal"]
