import hashlib
import sqlite3
from contextlib import closing

import pytest

from gatekeeper.core.errors import InputError, VerificationError
from gatekeeper.ledger import hashes
from gatekeeper.ledger.entries import RunFacts
from gatekeeper.ledger.recognition import Recognition
from gatekeeper.ledger.store import open_ledger
from tests.signing.hospital import known_by_id

SECRET = b"s" * 32


@pytest.fixture
def path(tmp_path):
    """Four runs: a and b share patient 2, c was refused, and d awaits sign-off."""
    path = tmp_path / "ledger.sqlite"
    path.touch()
    enter(path, "a", ["patient-1", "patient-2"], epsilon=1)
    enter(path, "b", ["patient-2", "patient-3"], epsilon=2)
    enter(path, "c", ["patient-1", "patient-2"], "refused")
    enter(path, "d", ["patient-4"], "awaiting_signoff")
    return path


def enter(path, run_id, keys, status="released", epsilon=None):
    with open_ledger(path, SECRET) as ledger:
        facts = RunFacts(
            status=status,
            cohort=hashes.store(ledger, hashes.hash_each(SECRET, keys)),
            patients=len(keys),
            epsilon=epsilon,
            **dict.fromkeys(("folder", "inputs_digest", "policy", "recipient", "purpose"), "x"),
        )
        ledger.append("run", run_id, facts.model_dump())


def totals(path, *numbers):
    keys = [f"patient-{number}" for number in numbers]
    with open_ledger(path, SECRET) as ledger:
        found = Recognition(known_by_id(keys), ledger).history()
    shared = {release.run_id: release.shared_patients for release in found.releases}
    return found.release_count, found.attempts, found.epsilon, shared


def execute(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(statement)


def test_totals_are_the_largest_over_patients(path):
    assert totals(path, 1, 2, 3) == (2, 3, 3, {"a": 2, "b": 2})
    assert totals(path, 1, 3) == (1, 2, 2, {"a": 1, "b": 1})
    assert totals(path, 2, 2) == (2, 3, 3, {"a": 1, "b": 1})
    assert totals(path, 4) == (1, 1, 0, {"d": 1})
    assert totals(path, 9) == (0, 0, 0, {})


def test_a_withdrawn_release_still_counts(path):
    with open_ledger(path, SECRET) as ledger:
        ledger.append("withdrawal", "a", {})
    assert totals(path, 1) == (1, 2, 1, {"a": 1})


def test_patients_appear_only_as_keyed_hashes(path):
    content = path.read_bytes()
    assert b"patient-" not in content and hashlib.sha256(b"patient-1").digest()[:8] not in content
    assert hashes.hash_each(SECRET, ["patient-1"]).tobytes() in content
    assert hashes.hash_each(b"another site", ["patient-1"]).tobytes() not in content


def test_a_large_cohort_takes_eight_bytes_a_patient_once(path):
    keys = [f"patient-{number}" for number in range(300_000)]
    enter(path, "big", keys)
    enter(path, "again", keys)
    assert path.stat().st_size < 2_500_000
    assert totals(path, 299_999, 300_000)[3] == {"big": 1, "again": 1}


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE entries SET details = replace(details, 'released', 'refused') WHERE number = 1",
        "UPDATE entries SET time = '2020-01-01T00:00:00+00:00' WHERE number = 4",
        "UPDATE entries SET details = x'ff' WHERE number = 2",
        "DELETE FROM entries WHERE number = 2",
        "DELETE FROM entries WHERE number = 4",
        "DELETE FROM entries",
        "INSERT INTO entries SELECT 5, time, kind, run_id, details, link FROM entries LIMIT 1",
        "UPDATE cohorts SET patients = substr(patients, 1, 8)",
        "DELETE FROM cohorts",
        "DROP TABLE entries",
    ],
)
def test_an_edit_breaks_the_chain(path, statement):
    execute(path, statement)
    with pytest.raises(VerificationError, match="is broken"):
        totals(path, 1)


@pytest.mark.parametrize("suffix", [".sqlite", ".head"])
@pytest.mark.parametrize("content", [None, b"", b"rubbish" * 100])
def test_a_lost_file_is_no_fresh_start(path, suffix, content):
    file = path.with_suffix(suffix)
    file.unlink() if content is None else file.write_bytes(content)
    with pytest.raises(VerificationError, match="is broken"):
        totals(path, 1)


def test_an_older_copy_of_the_database_is_noticed(path):
    older = path.read_bytes()
    enter(path, "e", ["patient-1"])
    path.write_bytes(older)
    with pytest.raises(VerificationError, match="last entries are gone"):
        totals(path, 1)


def test_a_newer_format_is_refused(path):
    execute(path, "PRAGMA user_version = 2")
    with pytest.raises(InputError, match="format 2"):
        totals(path, 1)
