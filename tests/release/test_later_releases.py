"""A file that is approved while another about the same patients waits for its sign-off."""

from unittest import mock

import pytest

from gatekeeper.core.record import Ranking
from gatekeeper.core.rehearsal import Rehearsal
from gatekeeper.signing import sign
from tests.commands import gatekeeper
from tests.records import candidate, make_record, shipped_policy
from tests.release.test_signed_elsewhere import signed_copies
from tests.signing.hospital import Hospital, history, published


@pytest.fixture
def hospital(tmp_path):
    return Hospital(tmp_path)


def entered(site, name, upper, patients, policy="controlled-research"):
    made = candidate("boosted", membership=(0.5, 0.5, upper))
    record = make_record(
        run_id=name,
        policy=shipped_policy(policy),
        history=history(site, patients),
        candidates=(made.model_copy(update={"rehearsal": Rehearsal(alone_upper=upper)}),),
        ranking=Ranking(method="full", order=("boosted",)),
    )
    return published(site, name, record, patients)


def approve(hospital, run, way="--key", code=0):
    given = [hospital.dpo.key_file()] if way == "--key" else signed_copies(run, hospital.dpo)
    site = hospital.folder / "site"
    return gatekeeper("approve", run, "--role", "dpo", "--site", site, way, *given, code=code)


def test_slight_or_unrelated_releases_do_not_stand_in_the_way(hospital):
    site = hospital.site()
    waiting = entered(site, "waiting", 0.54, ["1", "2"], "public")
    entered(site, "others", 0.59, ["3"])
    entered(site, "slight", 0.52, ["2"])
    assert approve(hospital, waiting)["status"] == "released"


@pytest.mark.parametrize("way", ["--key", "--signed"])
@pytest.mark.parametrize("later", [[0.575], [0.501] * 3], ids=["bound", "cap"])
def test_no_way_of_approving_passes_the_waiting_runs_own_limits(hospital, way, later):
    site = hospital.site()
    waiting = entered(site, "waiting", 0.547, ["1", "2"], "public")
    for number, upper in enumerate(later):
        entered(site, f"later-{number}", upper, ["2"])
    assert "another file about these patients" in approve(hospital, waiting, way, code=2)["error"]
    assert not (waiting / "release").exists()


def test_a_release_that_arrives_during_the_signing_is_seen(hospital):
    site = hospital.site()
    waiting = entered(site, "waiting", 0.547, ["1", "2"], "public")
    before, signing = (waiting / "pending/report.pdf").read_bytes(), sign.approve

    def meanwhile(*arguments):
        if not (hospital.folder / "later").exists():
            entered(site, "later", 0.575, ["2"])
        return signing(*arguments)

    with mock.patch.object(sign, "approve", meanwhile):
        assert "another file" in approve(hospital, waiting, code=2)["error"]
    assert (waiting / "pending/report.pdf").read_bytes() == before
