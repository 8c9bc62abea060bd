"""What RFC 5280 and RFC 3161 say of certificates, lists and stamps, through the commands."""

from unittest import mock

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509 import ReasonFlags

from gatekeeper.core.shareable import cut
from gatekeeper.signing import sign
from gatekeeper.signing.fields import Roster
from gatekeeper.site.readiness import signing_warnings
from tests.commands import gatekeeper
from tests.records import make_record
from tests.signing.hospital import (
    Hospital,
    certify,
    days,
    policy,
    published,
    stand_in,
    time_stamp_server,
)

REJECTION = bytes.fromhex("30053003020102")  # a TimeStampResp with that status, and so no token


@pytest.fixture
def hospital(tmp_path):
    return Hospital(tmp_path)


def verify(release, *lists, code=0, trust=None):
    flags = [word for file in lists for word in ("--crl", file)]
    trust = trust or release.parents[1] / "site/trust/ca.pem"
    return gatekeeper("verify", release, "--trust", trust, *flags, code=code)


def setup(hospital, *flags, code=0):
    own = ("--ca", hospital.ca.pem, "--seal-key", hospital.seal.key_file())
    site = ("--site", hospital.folder / "site", "--hospital", "Klinikum Süd")
    return gatekeeper("setup", *site, *own, "--seal-cert", hospital.seal.pem, *flags, code=code)


def test_every_list_in_a_pem_file_counts(hospital):
    release = published(hospital.site()) / "release"
    other = certify(hospital.folder, "Other", ca=True)
    lists = (other.revoke(), hospital.ca.revoke(hospital.seal))
    bundle = hospital.folder / "bundle.pem"
    blocks = (
        x509.load_der_x509_crl(file.read_bytes()).public_bytes(Encoding.PEM) for file in lists
    )
    bundle.write_bytes(
        b"\xef\xbb\xbf" + b"# The next list\r\n".join([other.pem.read_bytes(), *blocks])
    )
    assert "was revoked" in verify(release, bundle, code=4)["error"]
    bundle.write_bytes(bundle.read_bytes()[:-60])
    assert "bundle.pem" in verify(release, bundle, code=2)["error"]


def test_a_retired_time_stamp_server_keeps_its_earlier_stamps(hospital):
    ca = hospital.ca
    with time_stamp_server(ca, at=days(-20)) as url:
        release = published(hospital.site(url)) / "release"
    for name in ("superseded", "cessation_of_operation", "affiliation_changed", "unspecified"):
        found = verify(release, ca.revoke(ca.clock, reason=ReasonFlags[name]))
        assert found["signatures"][0]["time_stamped"]
    for how in ({"reason": ReasonFlags.key_compromise}, {"reason": None}, {"on": -25}):
        assert "cannot be trusted" in verify(release, ca.revoke(ca.clock, **how), code=4)["error"]


def test_a_time_stamp_server_may_have_the_hospitals_own_tls_certificate(hospital):
    with time_stamp_server(hospital.ca, tls=certify(hospital.folder, "Other", ca=True)) as url:
        assert "TLS certificate" in setup(hospital, "--timestamp-url", url, code=2)["error"]
    with time_stamp_server(hospital.ca, tls=hospital.ca) as url:
        assert setup(hospital, "--timestamp-url", url)["roles"] == ["seal"]


@pytest.mark.parametrize("answer", [REJECTION, b"Not now"], ids=["rejection", "nonsense"])
def test_a_server_that_grants_no_stamp_is_no_internal_fault(hospital, answer):
    with time_stamp_server(hospital.ca) as url:
        site = hospital.site(url)
        run = published(site, policy=policy("dpo"))
    with time_stamp_server(hospital.ca, answer=answer) as other:
        settings = site.folder / "site.yaml"
        settings.write_text(settings.read_text().replace(url, other))
        words = ("--role", "dpo", "--key", hospital.dpo.key_file(), "--site", site.folder)
        assert "gave no time stamp" in gatekeeper("approve", run, *words, code=2)["error"]


def test_an_intermediate_is_checked_even_if_the_trust_file_holds_it(hospital):
    root, issuing = hospital.ca, hospital.ca.issue("Issuing", ca=True)
    hospital.seal = issuing.issue("Seal")
    release = published(hospital.site(authorities=[root.pem, issuing.pem])) / "release"
    for lists, checked in (([issuing.revoke()], False), ([issuing.revoke(), root.revoke()], True)):
        assert verify(release, *lists)["signatures"][0]["revocation_checked"] == checked
    assert "Issuing, which was revoked" in verify(release, root.revoke(issuing), code=4)["error"]


def test_a_hold_can_be_lifted_and_a_revocation_cannot(hospital):
    release, ca = published(hospital.site()) / "release", hospital.ca
    held = ca.revoke(hospital.seal, reason=ReasonFlags.certificate_hold, issued=-10)
    delta = {"scope": x509.DeltaCRLIndicator(1), "issued": -5}
    for silent in (ca.revoke(issued=-20), ca.revoke(**delta)):
        verify(release, held, silent, code=4)
    removed = ca.revoke(hospital.seal, reason=ReasonFlags.remove_from_crl, **delta)
    for lifting in (ca.revoke(issued=-5), removed):
        assert verify(release, lifting, held)["release"]
        verify(release, lifting, ca.revoke(hospital.seal), code=4)


def test_a_web_servers_certificate_signs_no_document(hospital):
    web = hospital.ca.issue("Web", usage="SERVER_AUTH", unit="gatekeeper seal")
    assert "extended key usage" in setup(hospital, "--dpo", web.pem, code=2)["error"]
    hospital.seal = hospital.ca.issue("Seal", usage="EMAIL_PROTECTION")
    release = published(site := hospital.site()) / "release"
    (release / "report.pdf").write_bytes(
        sign.seal(stand_in(cut(make_record())), site, web.signer(), ())
    )
    assert "extended key usage" in verify(release, trust=hospital.ca.pem, code=4)["error"]
    with mock.patch.object(sign, "Roster", wraps=Roster) as roster:  # as earlier versions sealed
        roster.side_effect = lambda **fields: Roster(**fields | {"version": 2})
        pdf = sign.seal(stand_in(cut(make_record())), site, web.signer(), ())
    (release / "report.pdf").write_bytes(pdf)
    assert verify(release, trust=hospital.ca.pem)["release"]


def test_a_time_stamp_server_without_a_list_is_warned_of(hospital):
    other = certify(hospital.folder, "Other", ca=True, until=4000)
    with time_stamp_server(other) as url:
        own = {"authorities": [hospital.ca.pem, other.pem], "crls": [hospital.ca.revoke()]}
        (warning,) = signing_warnings(hospital.site(url, **own), policy())
    assert "certificate of the time-stamp server" in warning.cause
