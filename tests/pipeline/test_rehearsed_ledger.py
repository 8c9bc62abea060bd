"""Another release of the same patients, entered after a run has read the ledger."""

import pytest

from gatekeeper.core.errors import InputError
from gatekeeper.core.record import Ranking
from gatekeeper.core.rehearsal import Rehearsal
from gatekeeper.ledger import recording
from gatekeeper.ledger.recognition import Recognition
from gatekeeper.ledger.store import open_ledger
from tests.records import candidate, make_record
from tests.signing.hospital import known_by_id


@pytest.fixture
def ledger(tmp_path):
    (tmp_path / "ledger.sqlite").touch()
    with open_ledger(tmp_path / "ledger.sqlite", b"s" * 32) as ledger:
        yield ledger


def decided(ledger, run_id, upper, keys, status="released"):
    made = candidate("boosted", membership=(0.5, 0.5, upper))
    return make_record(
        status,
        run_id=run_id,
        history=Recognition(known_by_id(keys), ledger).history(),
        candidates=(made.model_copy(update={"rehearsal": Rehearsal(alone_upper=upper)}),),
        ranking=Ranking(method="full", order=("boosted",)),
    )


def test_a_run_is_not_entered_after_a_release_that_its_bound_does_not_cover(ledger, tmp_path):
    cohorts = {"first": ["1", "2"], "overlapping": ["2", "3"], "apart": ["4"]}
    records = {name: decided(ledger, name, 0.52, keys) for name, keys in cohorts.items()}

    def enter(name):
        recording.enter(
            ledger, records[name], Recognition(known_by_id(cohorts[name]), ledger), tmp_path, name
        )

    enter("first")
    enter("apart")
    with pytest.raises(InputError, match="does not cover"):
        enter("overlapping")
    assert list(ledger.runs()) == ["first", "apart"]
    records["overlapping"] = decided(ledger, "overlapping", 0.52, cohorts["overlapping"])
    enter("overlapping")
    assert "overlapping" in ledger.runs()
