"""A release outlives its certificates, and an archive may go on stamping it."""

import shutil
from io import BytesIO

import pytest
from cryptography import x509
from pyhanko.pdf_utils.generic import DictionaryObject, NameObject, TextStringObject
from pyhanko.pdf_utils.incremental_writer import IncrementalPdfFileWriter
from pyhanko.pdf_utils.reader import PdfFileReader
from pyhanko.sign.signers import PdfTimeStamper
from pyhanko.sign.validation import DocumentSecurityStore

from gatekeeper.core.errors import VerificationError
from gatekeeper.core.shareable import cut
from gatekeeper.release.signoff import approve
from gatekeeper.release.verify import verify
from gatekeeper.signing import chain, sign
from gatekeeper.signing.certificates import load_trust
from gatekeeper.site.readiness import signing_warnings
from tests.records import make_record
from tests.signing.hospital import (
    Hospital,
    certify,
    clock_at,
    days,
    policy,
    published,
    stand_in,
    time_stamp_server,
    time_stamper,
)


@pytest.fixture
def hospital(tmp_path):
    return Hospital(tmp_path)


def stamped_release(hospital, server_until=3000):
    with time_stamp_server(hospital.ca, until=server_until) as url:
        site = hospital.site(url, crls=[hospital.ca.revoke()])
        run = published(site, policy=policy("dpo"))
        approve(run, site, "dpo", key=hospital.dpo.key_file())
    return run / "release", site.trust_path


def archive(report, stamper, field=None, change=lambda writer: None, context=None):
    writer = IncrementalPdfFileWriter(BytesIO(report.read_bytes()))
    change(writer)
    stamped = PdfTimeStamper(stamper, field).timestamp_pdf(writer, "sha256", context)
    report.write_bytes(stamped.getvalue())


def test_a_stamped_release_carries_its_evidence_and_outlives_every_signer(hospital):
    release, trust = stamped_release(hospital)
    reader = PdfFileReader(BytesIO((release / "report.pdf").read_bytes()))
    assert [s.sig_object_type for s in reader.embedded_signatures] == ["/Sig", "/DocTimeStamp"] * 2
    store = DocumentSecurityStore.read_dss(reader)
    names = {certificate.subject.native["common_name"] for certificate in store.load_certs()}
    assert (names, len(store.crls)) == ({"Root", "Seal", "Officer", "Clock"}, 1)

    with clock_at(days(2000)):
        found = verify(release, trust)
    assert [s.role for s in found.signatures] == ["seal", "dpo"]
    assert all(s.revocation_checked_at_signing for s in found.signatures)
    assert not any("time-stamp server" in warning for warning in found.warnings)


@pytest.mark.parametrize("day", [20, 5000], ids=["before the seal", "after the root"])
def test_a_servers_expiry_undoes_no_stamp_but_is_said(hospital, day):
    release, trust = stamped_release(hospital, server_until=10)
    with clock_at(days(day)):
        assert "no later stamp renewed" in verify(release, trust).warnings[-1]


def test_an_archive_renews_the_proof_in_time(hospital):
    release, trust = stamped_release(hospital, server_until=10)
    stamper = time_stamper(hospital.ca, at=days(5), until=3000)
    archive(release / "report.pdf", stamper, context=chain.context(load_trust(trust)))
    with clock_at(days(2000)):
        assert not any("time-stamp server" in note for note in verify(release, trust).warnings)


def test_an_archives_stamp_saves_an_unstamped_report_only_if_it_is_trusted(hospital):
    site = hospital.site()
    release = published(site) / "release"
    archive(release / "report.pdf", time_stamper(certify(hospital.folder, "Archive", ca=True)))
    assert "was not relied on" in verify(release, site.trust_path).warnings[-1]
    with clock_at(days(500)), pytest.raises(VerificationError, match="expired on"):
        verify(release, site.trust_path)
    archive(release / "report.pdf", time_stamper(hospital.ca, until=3000))
    with clock_at(days(500)):
        assert verify(release, site.trust_path).status == "released"


def retitle(writer):
    writer.set_info(DictionaryObject({NameObject("/Title"): TextStringObject("Harmless")}))


def resize(writer):
    page = writer.find_page_for_modification(0)[0]
    page.get_object()["/CropBox"] = page.get_object()["/MediaBox"]
    writer.mark_update(page)


@pytest.mark.parametrize("how", [{"change": retitle}, {"change": resize}, {"field": "dpo"}])
def test_a_time_stamp_covers_up_no_change(hospital, how):
    site = hospital.site()
    audit = published(site, policy=policy("dpo")) / "audit"
    archive(audit / "report.pdf", time_stamper(hospital.ca), **how)
    with pytest.raises(VerificationError, match="original"):
        verify(audit, site.trust_path)


def test_the_list_inside_the_report_shows_a_revocation_before_signing(hospital):
    with time_stamp_server(hospital.ca) as url:
        site = hospital.site(url)
        release = published(site) / "release"
        shutil.copy(hospital.ca.revoke(hospital.seal), site.folder / "trust/crl")
        pdf = sign.seal(stand_in(cut(make_record())), site, hospital.seal.signer(), ())
    (release / "report.pdf").write_bytes(pdf)
    with clock_at(days(500)), pytest.raises(VerificationError, match="was revoked"):
        verify(release, site.trust_path)


def scope(**limits):
    flags = "only_contains_user_certs only_contains_ca_certs indirect_crl"
    return x509.IssuingDistributionPoint(
        **dict.fromkeys(("full_name", "relative_name", "only_some_reasons"))
        | dict.fromkeys((*flags.split(), "only_contains_attribute_certs"), False)
        | limits
    )


@pytest.mark.parametrize(
    ("limit", "complete"),
    [
        (x509.DeltaCRLIndicator(1), False),
        (scope(only_contains_ca_certs=True), False),
        (scope(only_some_reasons=frozenset([x509.ReasonFlags.superseded])), False),
        (scope(full_name=[x509.DNSName("another-partition.example")]), False),
        (scope(only_contains_user_certs=True), True),
    ],
)
def test_a_partial_list_revokes_but_clears_nobody(hospital, limit, complete):
    site = hospital.site(crls=[crl := hospital.ca.revoke(scope=limit)])
    release = published(site) / "release"
    assert verify(release, site.trust_path, [crl]).signatures[0].revocation_checked == complete
    causes = [warning.cause for warning in signing_warnings(site, policy())]
    assert any("No revocation list" in cause for cause in causes) != complete
    with pytest.raises(VerificationError, match="was revoked"):
        verify(release, site.trust_path, [hospital.ca.revoke(hospital.seal, scope=limit)])


@pytest.mark.parametrize(("until", "warned"), [(2, True), (380, True), (1000, False)])
def test_a_seal_that_would_not_outlast_the_release_is_warned_of(hospital, until, warned):
    hospital.seal = hospital.ca.issue("Seal", until=until)
    found = signing_warnings(hospital.site(), policy().model_copy(update={"valid_days": 365}))
    assert any(f"Seal (seal) expires on {days(until):%Y-%m-%d}" in w.cause for w in found) == warned


def test_an_ecdsa_key_leaves_the_pdf_version_alone(hospital):
    report = published(hospital.site()) / "release/report.pdf"
    assert PdfFileReader(BytesIO(report.read_bytes())).input_version == (1, 7)
