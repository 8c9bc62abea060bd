"""What earlier releases stored still opens, whole.

Each folder here was written by one format version, from simulated patients, and is never edited.
Its site comes without private keys, and its secret was 32 zero bytes.
"""

import json
import shutil
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

import gatekeeper
from gatekeeper.cli.main import main
from gatekeeper.cohort.split import is_holdout
from gatekeeper.core.record import Record
from gatekeeper.formats.documents import load_request
from gatekeeper.formats.reading.labels import patient_key
from gatekeeper.pipeline.policies import load_policy
from gatekeeper.signing import chain

SECRET = bytes(32)


@pytest.fixture(params=sorted(Path(__file__).parent.glob("v[0-9]*")), ids=lambda path: path.name)
def stored(request, tmp_path):
    folder = shutil.copytree(request.param, tmp_path / "stored")
    (folder / "site/secret").write_bytes(SECRET)
    return folder


def record_in(stored):
    return Record.model_validate_json((stored / "run/audit/record.json").read_bytes())


def keeps(opened, written):
    """Whether all that was written is still there. A later version may have added keys."""
    if isinstance(written, dict):
        return all(key in opened and keeps(opened[key], value) for key, value in written.items())
    if isinstance(written, list):
        return len(opened) == len(written) and all(map(keeps, opened, written))
    return opened == written


def test_request_policy_and_record_lose_nothing(stored):
    request = yaml.safe_load((stored / "request.yaml").read_text())
    request["data"]["path"] = str(stored / request["data"]["path"])
    for opened, written in (
        (load_request(stored / "request.yaml"), request),
        (load_policy(stored / "policy.yaml"), yaml.safe_load((stored / "policy.yaml").read_text())),
        (record_in(stored), json.loads((stored / "run/audit/record.json").read_text())),
    ):
        assert keeps(opened.model_dump(mode="json"), written)


@pytest.mark.parametrize("edition", ["audit", "release"])
def test_signed_reports_verify_and_replay(stored, edition, monkeypatch):
    # Judged on the day of signing, since the stored certificates will expire.
    then = record_in(stored).created + timedelta(hours=1)
    monkeypatch.setattr(chain, "datetime", SimpleNamespace(now=lambda _: then))
    verified = gatekeeper.verify(stored / "run" / edition, stored / "site/trust/ca.pem")
    assert (verified.status, verified.selected) == ("released", "boosted")
    assert [signature.role for signature in verified.signatures] == ["seal", "dpo"]


def test_the_ledger_still_finds_a_patient_and_takes_new_entries(stored, capsys):
    def ledger(*words):
        assert main(["ledger", *words, "--site", str(stored / "site"), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    run_id = record_in(stored).run_id
    assert [run["run_id"] for run in ledger("patient", "P0-000000")["releases"]] == [run_id]
    assert ledger("withdraw", run_id, "--reason", "Study ended")["status"] == "withdrawn"
    assert ledger("check") == {"intact": True, "entries": 4}


def test_an_upgrade_buys_no_new_holdout(stored):
    cohort = record_in(stored).cohort
    keys = [patient_key(f"P0-{number:06}") for number in range(cohort.patients)]
    assert is_holdout(keys, SECRET).sum() == cohort.holdout_patients
