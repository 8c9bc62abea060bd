import shutil
import subprocess
from pathlib import Path

import pytest

from gatekeeper.core.errors import InputError, VerificationError
from gatekeeper.release.signoff import approve
from gatekeeper.release.verify import verify
from gatekeeper.signing.keys import parse_token_uri
from gatekeeper.site.readiness import key_problems
from gatekeeper.site.role_keys import open_key
from tests.signing.hospital import Hospital, policy, published, rsa_key

SOFTHSM = Path("/usr/lib/softhsm/libsofthsm2.so")


@pytest.fixture
def hospital(tmp_path):
    return Hospital(tmp_path)


def signers(run, site):
    return [(s.role, s.name) for s in verify(run / "release", site.trust_path).signatures]


def test_pkcs12_from_an_intermediate_authority(hospital, monkeypatch):
    issuing = hospital.ca.issue("Issuing", ca=True)
    seal, dpo = issuing.issue("Siegel", key=rsa_key()), issuing.issue("Beauftragte für Datenschutz")
    monkeypatch.setenv("GATEKEEPER_SEAL_PASSPHRASE", "größe")
    site = hospital.site(
        seal_key=seal.p12("größe", issuing, hospital.ca),
        seal_certificate=None,
        officers={"dpo": [dpo.pem]},
    )
    run = published(site, policy=policy("dpo"))
    approve(run, site, "dpo", key=dpo.p12("other"), unlock=lambda _: "other")
    assert signers(run, site) == [("seal", "Siegel"), ("dpo", "Beauftragte für Datenschutz")]
    with pytest.raises(VerificationError, match="depends on Issuing, which was revoked"):
        verify(run / "release", site.trust_path, [hospital.ca.revoke(issuing)])


def test_a_passphrase_file_may_come_from_notepad(hospital):
    file = hospital.folder / "passphrase"
    file.write_bytes(b"\xef\xbb\xbfopen sesame\r\n")
    site = hospital.site(seal_key=hospital.seal.key_file("open sesame"), seal_passphrase_file=file)
    assert key_problems(site, ()) == []
    file.write_text("wrong sesame")
    (problem,) = key_problems(site, ())
    assert "Check the passphrase" in problem.fix and "sesame" not in str(problem)


def test_a_locked_key_names_the_variable_where_nobody_can_be_asked(hospital):
    with pytest.raises(InputError, match="GATEKEEPER_SEAL_PASSPHRASE"):
        hospital.site(seal_key=hospital.seal.key_file("locked"))


def test_a_pin_is_never_taken_from_the_command_line():
    with pytest.raises(InputError, match="holds its PIN") as refusal:
        parse_token_uri("pkcs11:token=t;object=k?module-path=m.so&pin-value=8642")
    assert "8642" not in str(refusal.value)


@pytest.mark.skipif(
    not (SOFTHSM.exists() and shutil.which("softhsm2-util")), reason="SoftHSM is not installed"
)
def test_keys_on_a_token(hospital, monkeypatch):
    (hospital.folder / "tokens").mkdir()
    (hospital.folder / "softhsm.conf").write_text(
        f"directories.tokendir = {hospital.folder}/tokens"
    )
    monkeypatch.setenv("SOFTHSM2_CONF", str(hospital.folder / "softhsm.conf"))
    hospital.seal = hospital.ca.issue("Seal", key=rsa_key())

    def token_tool(*arguments):
        subprocess.run(["softhsm2-util", "--pin", "1234", *arguments], check=True)

    def uri(label, module=SOFTHSM):
        return f"pkcs11:token=the%20card;object={label}?module-path={module}"

    token_tool("--init-token", "--free", "--label", "the card", "--so-pin", "0000")
    for number, label in enumerate(("seal", "dpo", "controller"), start=10):
        key = getattr(hospital, label).key_file()
        token_tool("--import", key, "--token", "the card", "--label", label, "--id", str(number))

    monkeypatch.setenv("GATEKEEPER_SEAL_PASSPHRASE", "1234")
    site = hospital.site(seal_key=uri("seal"))
    run = published(site, policy=policy("dpo"))
    for key, pin, message in (
        (uri("dpo"), "4321", "refused the PIN"),
        (uri("controller"), "1234", "belongs to no certificate"),
        (uri("seal"), "1234", "belongs to no certificate"),
        (uri("absent"), "1234", "cannot sign"),
        (uri("dpo", hospital.folder / "absent.so"), "1234", "cannot sign"),
    ):
        monkeypatch.setenv("GATEKEEPER_DPO_PASSPHRASE", pin)
        with pytest.raises(InputError, match=message), open_key(site, "dpo", key):
            pass
    approve(run, site, "dpo", key=uri("dpo"))
    assert signers(run, site) == [("seal", "Seal"), ("dpo", "Officer")]
