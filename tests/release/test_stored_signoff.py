"""A run that version 1 left awaiting sign-off, with its site, is finished by today's code."""

import shutil
from datetime import timedelta
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization as ser
from cryptography.hazmat.primitives.asymmetric import ec

import gatekeeper
from gatekeeper.ledger.store import open_ledger
from gatekeeper.release import publish, signoff
from gatekeeper.site.folder import open_site
from tests.signing.hospital import clock_at

STORED = Path(__file__).parents[1] / "stored/v1/awaiting_signoff"


@pytest.fixture
def stored(tmp_path):
    """No key is stored: the site's trial keys are the numbers 2, 3 and 4."""
    folder = shutil.copytree(STORED, tmp_path / "stored")
    (folder / "site/secret").write_bytes(bytes(32))
    (folder / "site/keys").mkdir()
    for number, role in enumerate(("seal", "dpo", "controller"), start=2):
        key = ec.derive_private_key(number, ec.SECP256R1())
        pem = key.private_bytes(ser.Encoding.PEM, ser.PrivateFormat.PKCS8, ser.NoEncryption())
        (folder / f"site/keys/{role}.key").write_bytes(pem)
    with clock_at(publish.read_record(folder / "run").created + timedelta(hours=1)):
        yield folder / "run", open_site(folder / "site")


def entries(site):
    with open_ledger(site.ledger_path, site.secret) as ledger:
        return list(ledger.entries)


def test_both_officers_approve_it_and_its_ledger_goes_on(stored):
    run, site = stored
    before = entries(site)
    assert signoff.approve(run, site, "dpo") == ("controller",)
    assert signoff.approve(run, site, "controller") == ()

    for edition in ("release", "audit"):
        verified = gatekeeper.verify(run / edition, site.trust_path)
        assert verified.status == "released"
        assert [found.role for found in verified.signatures] == ["seal", "dpo", "controller"]
    after = entries(site)
    assert after[: len(before)] == before
    assert [entry.kind for entry in after] == ["run", "signature", "signature", "release"]
    assert {entry.run_id for entry in after} == {publish.read_record(run).run_id}
