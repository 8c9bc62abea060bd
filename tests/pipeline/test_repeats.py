"""When an earlier refusal answers for a new command, and when it no longer does."""

from datetime import date, timedelta
from types import SimpleNamespace

import pytest

from gatekeeper import Options
from gatekeeper.core.record import Candidate
from gatekeeper.ledger import recording
from gatekeeper.ledger.recognition import Recognition
from gatekeeper.ledger.store import open_ledger
from gatekeeper.pipeline import repeats
from tests.records import make_record
from tests.signing.hospital import known_by_id

SHORT, LONG = Options(time_limit=1), Options(time_limit=3600)
LATE = Candidate(name="arf", model="arf", title="ARF", stage="crashed", error="Out of time")


@pytest.fixture
def site(tmp_path):
    (tmp_path / "ledger.sqlite").touch()
    return SimpleNamespace(ledger_path=tmp_path / "ledger.sqlite", secret=b"s" * 32)


def entered(site, run_id, status, **changes):
    record = make_record()
    with open_ledger(site.ledger_path, site.secret) as ledger:
        known = Recognition(known_by_id(["1"]), ledger)
        selected = None if status == "refused" else record.decision.selected
        record = record.model_copy(
            update={
                "run_id": run_id,
                "inputs": "inputs",
                "expires": date.today(),
                "history": known.history(),
                "decision": record.decision.model_copy(
                    update={"status": status, "selected": selected}
                ),
                **changes,
            }
        )
        digest = repeats.ledger_digest(record, "inputs", SHORT)
        recording.enter(ledger, record, known, site.ledger_path.parent, digest)
    return record


def stands(record, site, options=SHORT):
    return repeats.still_stands(record, "inputs", site, options)


def test_another_limit_reopens_only_a_refusal_in_which_a_step_gave_no_result(site):
    late = entered(site, "late", "refused", candidates=(LATE,))
    assert stands(late, site) and not stands(late, site, LONG)
    assert not stands(late, site, Options(time_limit=1, memory_limit=512))
    measured = make_record().candidate(make_record().decision.selected)
    assert stands(entered(site, "measured", "refused", candidates=(measured,)), site, LONG)


def test_a_freed_cap_reopens_a_refusal(site):
    entered(site, "first", "awaiting_signoff")
    capped = entered(site, "capped", "refused", candidates=())
    assert stands(capped, site)
    with open_ledger(site.ledger_path, site.secret) as ledger:
        ledger.append("rejection", "first", {})
    assert not stands(capped, site)


def test_a_refusal_expires_and_a_release_is_never_made_twice(site):
    past = date.today() - timedelta(days=1)
    assert not stands(entered(site, "refused", "refused", expires=past), site)
    assert stands(entered(site, "released", "released", expires=past), site, LONG)
