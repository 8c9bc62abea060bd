import shutil
from contextlib import suppress
from datetime import date
from itertools import count

import pytest

from gatekeeper.core.errors import InputError, VerificationError
from gatekeeper.core.request import Request
from gatekeeper.ledger.store import open_ledger
from gatekeeper.release.publish import state
from gatekeeper.release.signoff import approve, reject, review
from gatekeeper.release.verify import verify
from gatekeeper.site.trial import create_trial_site
from tests.signing.hospital import (
    PATIENTS,
    Hospital,
    history,
    interrupted,
    policy,
    published,
    start,
)


@pytest.fixture
def site(tmp_path):
    return create_trial_site(tmp_path / "site")


@pytest.fixture
def run(site):
    return published(site, policy=policy("dpo", "controller"))


def kinds(site):
    with open_ledger(site.ledger_path, site.secret) as ledger:
        return [entry.kind for entry in ledger.entries]


def roles(folder, site):
    return sorted(signature.role for signature in verify(folder, site.trust_path).signatures)


def test_the_last_signature_releases(run, site):
    seen = review(run, site, "dpo").digest
    assert approve(run, site, "controller") == ("dpo",)
    assert state(run) == "awaiting_signoff" and not (run / "release").exists()
    with pytest.raises(InputError, match="already signed"):
        approve(run, site, "controller")
    assert approve(run, site, "dpo", seen=seen) == ()
    assert state(run) == "released" and not (run / "pending").exists()
    for edition in ("release", "audit"):
        assert roles(run / edition, site) == ["controller", "dpo", "seal"]
    assert kinds(site) == ["run", "signature", "signature", "release"]


@pytest.mark.parametrize(
    "name", ["pending/synthetic.csv", "pending/report.pdf", "audit/report.pdf", "pending/extra"]
)
def test_a_change_since_the_run_stops_approval_but_not_rejection(run, site, name, quick_notices):
    with (run / name).open("ab") as file:
        file.write(b"\n")
    with pytest.raises(VerificationError):
        approve(run, site, "dpo")
    assert bool(reject(run, site, "dpo", "Tampered with")) == (name == "audit/report.pdf")
    assert kinds(site) == ["run", "rejection"]


def test_another_runs_pending_folder_is_noticed(run, site):
    other = published(site, "other", policy=policy("dpo", "controller"))
    shutil.copytree(other / "pending", run / "pending", dirs_exist_ok=True)
    with pytest.raises(VerificationError, match="another run"):
        approve(run, site, "dpo")


def test_only_what_was_reviewed_is_signed(run, site):
    other = published(site, "other", patients=["7"], policy=policy("dpo"))
    with pytest.raises(VerificationError, match="while you were reading"):
        approve(run, site, "dpo", seen=review(other, site, "dpo").digest)


def test_a_wrong_role_or_key(site):
    run = published(site, policy=policy("dpo"))
    with pytest.raises(InputError, match="no signature as controller"):
        approve(run, site, "controller")
    for other in ("controller", "seal"):
        with pytest.raises(InputError, match="belongs to no certificate"):
            approve(run, site, "dpo", key=str(site.folder / f"keys/{other}.key"))
    assert kinds(site) == ["run"]


def test_no_signature_releases_a_refusal_or_an_expired_decision(site):
    with pytest.raises(InputError, match="No signature can release it"):
        approve(published(site, "no", status="refused", policy=policy("dpo")), site, "dpo")
    with pytest.raises(InputError, match="expired on 2020-01-31"):
        approve(published(site, policy=policy("dpo"), expires=date(2020, 1, 31)), site, "dpo")


@pytest.mark.parametrize("fault", ["was revoked", "expired on", "does not name"])
def test_an_officer_whose_certificate_does_not_stand(tmp_path, fault):
    hospital = Hospital(tmp_path)
    site, officer = hospital.site(), hospital.dpo
    run = published(site, policy=policy("dpo"))
    if fault == "was revoked":
        shutil.copy(hospital.ca.revoke(officer), site.folder / "trust/crl")
    else:
        officer = hospital.ca.issue("Later", until=-1 if fault == "expired on" else 100)
        shutil.copy(officer.pem, site.folder / "certificates/dpo-1.pem")
    with pytest.raises(InputError, match=fault):
        approve(run, site, "dpo", key=officer.key_file())
    assert roles(run / "audit", site) == ["seal"] and state(run) == "awaiting_signoff"


def test_opt_outs_are_checked_again(site, tmp_path):
    opt_outs = tmp_path / "opt-outs.txt"
    request = Request(
        data={"path": "patients.csv"},
        columns={"id": {"type": "text", "role": "patient_id"}, "fall": {"type": "boolean"}},
        target="fall",
        opt_out={"path": str(opt_outs)},
        **dict.fromkeys(("purpose", "recipient", "legal_basis", "ethics_reference"), "Stated"),
    )
    run = published(site, policy=policy("dpo"), request=request)
    with pytest.raises(InputError, match=r"opt-outs\.txt"):
        approve(run, site, "dpo")
    opt_outs.write_text("P-7\r\n P-1002 \r\n")
    with pytest.raises(InputError, match="1 of its patients opted out") as refusal:
        approve(run, site, "dpo")
    assert "P-1002" not in str(refusal.value)
    opt_outs.write_text("P-7\n")
    assert approve(run, site, "dpo") == ()


def test_a_rejection_is_signed_final_and_frees_the_cap(run, site):
    approve(run, site, "dpo")
    backup = shutil.copytree(run, run.with_name("backup"))
    assert history(site, PATIENTS).release_count == 1
    assert not reject(run, site, "dpo", "Zweck zu weit gefasst: β-Studie")
    assert state(run) == "rejected" and not (run / "pending").exists()
    found = verify(run / "audit", site.trust_path)
    assert found.status == "rejected" and found.signatures[-1].reason.endswith("β-Studie")
    known = history(site, PATIENTS)
    assert (known.release_count, known.attempts) == (0, 1)
    for folder in (run, backup):
        with pytest.raises(InputError, match="was rejected"):
            approve(folder, site, "controller")


def test_approvals_at_once(run, site):
    waits = [start(lambda r=role: approve(run, site, r)) for role in ("dpo", "controller", "dpo")]
    assert sorted(wait() for wait in waits) == [0, 0, 1]
    assert roles(run / "release", site) == ["controller", "dpo", "seal"]
    assert kinds(site) == ["run", "signature", "signature", "release"]


@pytest.mark.parametrize(
    ("act", "outcome", "entered"),
    [
        (lambda run, site: approve(run, site, "dpo"), "released", ["signature", "release"]),
        (lambda run, site: reject(run, site, "dpo", "No"), "rejected", ["rejection"]),
    ],
)
def test_a_killed_command_is_completed_by_repeating_it(
    tmp_path, act, outcome, entered, quick_notices
):
    for step in count():
        site = create_trial_site(tmp_path / str(step) / "site")
        run = published(site, policy=policy("dpo"))
        if not interrupted(lambda run=run, site=site: act(run, site), step, "kill"):
            break
        with suppress(InputError):  # it was killed when all was done
            act(run, site)
        assert state(run) == verify(run / "audit", site.trust_path).status == outcome
        assert outcome == "rejected" or roles(run / "release", site) == ["dpo", "seal"]
        assert kinds(site) == ["run", *entered] and not (run / "pending").exists()
    assert step >= 5
