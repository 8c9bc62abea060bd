import random
import re
import shutil
from datetime import date
from io import BytesIO

import pytest
from cryptography.x509 import ReasonFlags
from pyhanko.pdf_utils.generic import DictionaryObject, NameObject, TextStringObject
from pyhanko.pdf_utils.incremental_writer import IncrementalPdfFileWriter

from gatekeeper.core.errors import VerificationError
from gatekeeper.core.shareable import cut
from gatekeeper.release.signoff import approve
from gatekeeper.release.verify import verify
from gatekeeper.signing import sign
from gatekeeper.signing.certificates import to_pem
from gatekeeper.site.trial import create_trial_site
from tests.records import FILE, LEAK, candidate, make_record
from tests.signing.hospital import Hospital, days, policy, published, stand_in, time_stamp_server


@pytest.fixture
def hospital(tmp_path):
    return Hospital(tmp_path)


@pytest.fixture
def site(hospital):
    return hospital.site()


@pytest.fixture
def release(hospital, site):
    run = published(site, policy=policy("dpo"))
    approve(run, site, "dpo", key=hospital.dpo.key_file())
    return run / "release"


def fails(folder, trust, message, crls=()):
    with pytest.raises(VerificationError, match=message) as failure:
        verify(folder, trust, crls)
    return failure.value


def folder_with(pdf, parent):
    folder = parent / "handmade"
    folder.mkdir(exist_ok=True)
    (folder / "report.pdf").write_bytes(pdf)
    (folder / "synthetic.csv").write_bytes(FILE)
    return folder


def retitled(pdf):
    writer = IncrementalPdfFileWriter(BytesIO(pdf))
    writer.set_info(DictionaryObject({NameObject("/Title"): TextStringObject("Harmless")}))
    output = BytesIO()
    writer.write(output)
    return output.getvalue()


def test_a_release_names_its_signers_and_what_is_unproven(release, site):
    found = verify(release, site.trust_path)
    assert (found.release, found.status, found.trial) == (True, "released", False)
    assert [(s.role, s.name) for s in found.signatures] == [("seal", "Seal"), ("dpo", "Officer")]
    clock, revocation = found.warnings
    assert "local clock" in clock and "Revocation was not checked" in revocation


def test_trial_keys_and_expiry_are_said_plainly(tmp_path):
    site = create_trial_site(tmp_path / "site")
    run = published(site, trial=False, expires=date(2020, 1, 31))
    found = verify(run / "release", site.trust_path)
    assert found.trial and found.expired
    assert "expired on 2020-01-31" in found.warnings[0] and "trial keys" in found.warnings[1]


def test_every_problem_of_the_folder_is_listed(release, site):
    (release / "synthetic.csv").write_bytes(FILE.replace(b"71", b"72"))
    (release / "more.csv").touch()
    changed, extra = fails(release, site.trust_path, "SHA-256 differs").problems
    assert "synthetic.csv" in changed.cause and "more.csv" in extra.cause


@pytest.mark.parametrize("name", ["synthetic.csv", "report.pdf"])
def test_a_missing_file(release, site, name):
    (release / name).unlink()
    fails(release, site.trust_path, name)


@pytest.mark.parametrize(
    "change",
    [
        lambda pdf: b"",
        lambda pdf: pdf[:-1],
        lambda pdf: pdf[: len(pdf) // 2],
        lambda pdf: pdf + b"\n",
        lambda pdf: b"\n" + pdf,
        lambda pdf: pdf.replace(b"595", b"596", 1),
        lambda pdf: pdf[::-1].replace(b">00", b">01", 1)[::-1],
        retitled,
    ],
)
def test_a_changed_report(release, site, change):
    report = release / "report.pdf"
    report.write_bytes(change(report.read_bytes()))
    fails(release, site.trust_path, "original")


def test_any_changed_byte_even_in_the_last_signatures_envelope(release, site):
    report = release / "report.pdf"
    pdf, draw = report.read_bytes(), random.Random(0)
    envelope = range(*list(re.finditer(rb"(?<=<)3082[0-9A-F]+", pdf))[-1].span())
    for place in (*draw.sample(range(len(pdf)), 30), *draw.sample(envelope, 30)):
        other = b"1" if pdf[place : place + 1] == b"0" else b"0"
        report.write_bytes(pdf[:place] + other + pdf[place + 1 :])
        fails(release, site.trust_path, None)


def test_a_report_cut_back_to_its_seal_lacks_the_officer(release, site):
    pdf = (release / "report.pdf").read_bytes()
    sealed = list(re.finditer(rb"%%EOF\n", pdf))[-2].end()
    (release / "report.pdf").write_bytes(pdf[:sealed])
    fails(release, site.trust_path, "signature of the dpo")


def test_an_update_hidden_between_two_signatures(hospital, site):
    pdf = (published(site, policy=policy("dpo")) / "pending/report.pdf").read_bytes()
    pdf = sign.approve(retitled(pdf), site, hospital.dpo.signer(), "dpo")
    fails(folder_with(pdf, hospital.folder), site.trust_path, "other than a signature")


def test_an_unsigned_report(site, tmp_path):
    fails(folder_with(stand_in(cut(make_record())), tmp_path), site.trust_path, "bears no seal")


def test_a_foreign_trust_root_even_of_the_same_name(tmp_path):
    ours, theirs = create_trial_site(tmp_path / "ours"), create_trial_site(tmp_path / "theirs")
    fails(published(ours) / "release", theirs.trust_path, "does not lead to an authority")


def test_pending_is_no_release(site):
    fails(published(site, policy=policy("dpo")) / "pending", site.trust_path, "is missing")


def test_an_officer_cannot_pose_as_the_seal(hospital, site):
    pdf = sign.seal(stand_in(cut(make_record())), site, hospital.dpo.signer(), ())
    for trust in (site.trust_path, hospital.ca.pem):
        fails(folder_with(pdf, hospital.folder), trust, "does not know Officer")


def test_the_authority_alone_suffices_where_it_marked_the_seal(hospital):
    hospital.seal = hospital.ca.issue("Marked", unit="gatekeeper seal")
    assert verify(published(hospital.site()) / "release", hospital.ca.pem).release


def test_a_role_cannot_be_claimed(hospital, site):
    pdf = (published(site, policy=policy("dpo")) / "pending/report.pdf").read_bytes()
    for party in (hospital.controller, hospital.seal, hospital.ca.issue("Porter")):
        folder = folder_with(sign.approve(pdf, site, party.signer(), "dpo"), hospital.folder)
        fails(folder, site.trust_path, "does not name")


def test_one_key_cannot_fill_two_roles(hospital, site):
    twin = hospital.ca.issue("Twin", key=hospital.dpo.key)
    (site.folder / "certificates/controller-1.pem").write_bytes(to_pem([twin.certificate]))
    pdf = (published(site, policy=policy("dpo", "controller")) / "pending/report.pdf").read_bytes()
    pdf = sign.approve(pdf, site, hospital.dpo.signer(), "dpo")
    pdf = sign.approve(pdf, site, twin.signer(), "controller")
    fails(folder_with(pdf, hospital.folder), site.trust_path, "One key signed both")


def test_a_sealed_decision_must_follow_from_its_measurements(hospital, site):
    forged = cut(make_record()).model_copy(update={"candidates": (candidate("boosted", **LEAK),)})
    pdf = sign.seal(stand_in(forged), site, hospital.seal.signer(), ())
    fails(folder_with(pdf, hospital.folder), site.trust_path, "measurements give refused")


@pytest.mark.parametrize("status", ["released", "awaiting_signoff", "refused"])
def test_an_audit_folder_is_genuine_but_no_release(site, status):
    audit = published(site, status=status) / "audit"
    found = verify(audit, site.trust_path)
    assert (found.release, found.status) == (False, status)
    assert "not a release" in found.warnings[0]
    fails(
        folder_with((audit / "report.pdf").read_bytes(), audit.parent), site.trust_path, "dossier"
    )
    record = audit / "record.json"
    record.write_text(record.read_text().replace("Geriatrics", "Marketing"))
    fails(audit, site.trust_path, "not the record that was sealed")


def test_revocation_counts_even_from_an_old_list(hospital, site, release):
    assert verify(release, site.trust_path, [hospital.ca.revoke()]).signatures[1].revocation_checked
    for next_update in (7, -1):
        crl = hospital.ca.revoke(hospital.dpo, next_update=next_update)
        fails(release, site.trust_path, r"Officer \(dpo\) was revoked", [crl])


def test_an_expired_certificate_needs_a_time_stamp_from_its_lifetime(hospital):
    marked = hospital.ca.issue("Old", until=-10, unit="gatekeeper seal")
    pdf = stand_in(cut(make_record()))
    unstamped = sign.seal(pdf, hospital.site(), marked.signer(), ())
    fails(folder_with(unstamped, hospital.folder), hospital.ca.pem, "expired on")
    shutil.rmtree(hospital.folder / "site")
    with time_stamp_server(hospital.ca, at=days(-20)) as url:
        stamped = sign.seal(pdf, hospital.site(url), marked.signer(), ())
    (seal,) = verify(folder_with(stamped, hospital.folder), hospital.ca.pem).signatures
    assert seal.time_stamped and seal.time.date() == days(-20).date()


def test_a_time_stamp_outlasts_a_later_revocation_but_not_a_stolen_key(hospital):
    with time_stamp_server(hospital.ca, at=days(-20)) as url:
        site = hospital.site(url)
        release = published(site) / "release"
    assert not verify(release, site.trust_path, [hospital.ca.revoke(hospital.seal)]).warnings
    for how in ({"on": -25}, {"reason": ReasonFlags.key_compromise}):
        fails(release, site.trust_path, "was revoked", [hospital.ca.revoke(hospital.seal, **how)])
