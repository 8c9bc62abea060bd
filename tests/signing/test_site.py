import shutil
import stat

import pytest

from gatekeeper.core.errors import InputError
from gatekeeper.site.folder import open_site
from gatekeeper.site.readiness import key_problems
from gatekeeper.site.trial import create_trial_site
from tests.signing.hospital import Hospital, certify, rsa_key, time_stamp_server


@pytest.fixture
def hospital(tmp_path):
    return Hospital(tmp_path)


def causes(site, *roles):
    return " ".join(problem.cause for problem in key_problems(site, roles))


def test_a_trial_site_can_sign_in_every_role_and_is_private(tmp_path):
    site = create_trial_site(tmp_path / "site", hospital="Spital: Zürich #1")
    assert open_site(site.folder) == site
    assert (site.hospital, site.trial, len(site.secret)) == ("Spital: Zürich #1", True, 32)
    assert causes(site, "dpo", "controller") == ""
    for path in (site.folder, site.folder / "secret", *(site.folder / "keys").iterdir()):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0
    assert repr(site.secret) not in repr(site)


def test_a_site_is_never_overwritten(tmp_path):
    site = create_trial_site(tmp_path)
    with pytest.raises(InputError, match="never overwritten"):
        create_trial_site(tmp_path)
    assert open_site(tmp_path).secret == site.secret


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("site.yaml", "version: 2", "version"),
        ("site.yaml", "a: [", "not valid YAML"),
        ("site.yaml", "{hospital: X, signers: []}", "exactly one seal"),
        ("secret", "short", "secret"),
    ],
)
def test_a_damaged_site_is_named(tmp_path, name, content, message):
    create_trial_site(tmp_path)
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        open_site(tmp_path)


def test_a_folder_that_is_no_site_points_to_setup(tmp_path):
    with pytest.raises(InputError, match="gatekeeper setup"):
        open_site(tmp_path / "nothing")


@pytest.mark.parametrize(
    ("role", "make", "message"),
    [
        ("seal", lambda h: h.ca.issue("Old", until=-1), "expired on"),
        ("dpo", lambda h: h.ca.issue("Old", until=-1), "expired on"),
        ("seal", lambda h: h.ca.issue("Weak", key=rsa_key(1024)), "2,048 bits"),
        ("seal", lambda h: certify(h.folder, "Other", ca=True).issue("Alien"), "does not lead"),
        ("seal", lambda h: h.ca, "authority's own"),
        ("controller", lambda h: h.ca.issue("Twin", key=h.dpo.key), "One key is listed both"),
        ("dpo", lambda h: h.seal, "One key is listed both"),
    ],
)
def test_setup_refuses_a_certificate_that_could_not_sign(hospital, role, make, message):
    setattr(hospital, role, make(hospital))
    with pytest.raises(InputError, match=message):
        hospital.site()
    assert not list(hospital.folder.glob("*site*"))


def test_a_key_must_match_its_certificate(hospital):
    with pytest.raises(InputError, match="belongs to no certificate"):
        hospital.site(seal_key=hospital.dpo.key_file())


def test_every_key_problem_is_reported_at_once(hospital):
    site = hospital.site(officers={})
    shutil.copy(hospital.ca.revoke(hospital.seal, next_update=-1), site.folder / "trust/crl")
    (site.folder / "keys/seal.key").write_text("-----BEGIN nonsense")
    found = causes(site, "dpo")
    for expected in ("was revoked", "lists nobody", "No key can be read", "out of date"):
        assert expected in found


def test_a_deputy_stands_in_for_an_officer_whose_certificate_was_revoked(hospital):
    deputy = hospital.ca.issue("Deputy")
    site = hospital.site(officers={"dpo": [hospital.dpo.pem, deputy.pem]})
    shutil.copy(hospital.ca.revoke(hospital.dpo), site.folder / "trust/crl")
    assert causes(site, "dpo") == ""
    shutil.copy(hospital.ca.revoke(hospital.dpo, deputy), site.folder / "trust/crl")
    assert causes(site, "dpo").count("was revoked") == 2


def test_a_time_stamp_server_that_has_gone_is_a_problem(hospital):
    with time_stamp_server(hospital.ca) as url:
        site = hospital.site(url)
        assert causes(site) == ""
    assert "gave no time stamp" in causes(site)


def test_a_time_stamp_server_of_another_authority_is_refused(hospital):
    with (
        time_stamp_server(certify(hospital.folder, "Other", ca=True)) as url,
        pytest.raises(InputError, match="time-stamp server's certificate is not trusted"),
    ):
        hospital.site(url)
