import shutil
import stat
from itertools import count

import pytest

from gatekeeper.core import record as r
from gatekeeper.core.errors import InputError, VerificationError
from gatekeeper.files import lock, write_atomically
from gatekeeper.ledger.store import open_ledger
from gatekeeper.release import publish
from gatekeeper.release.verify import verify
from gatekeeper.site.trial import create_trial_site
from tests.records import candidate, make_record
from tests.signing.hospital import FILE, PATIENTS, history, interrupted, policy, published, start


@pytest.fixture
def site(tmp_path):
    return create_trial_site(tmp_path / "site")


def entries(site):
    with open_ledger(site.ledger_path, site.secret) as ledger:
        return [(entry.kind, entry.run_id) for entry in ledger.entries]


def listing(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize(
    ("status", "folders"),
    [("released", ["release"]), ("awaiting_signoff", ["pending"]), ("refused", [])],
)
def test_what_each_outcome_leaves(site, status, folders):
    run = published(site, status=status)
    assert listing(run) == ["audit", *folders, "work"]
    assert listing(run / "audit") == ["record.json", "report.pdf"]
    assert [listing(run / name) for name in folders] == [["report.pdf", "synthetic.csv"]] * len(
        folders
    )
    assert publish.state(run) == status
    assert publish.find_finished(site, "inputs of run") == ("run", run, status)
    assert publish.find_finished(site, "other inputs") is None


def test_pending_is_for_the_owner_only(site):
    pending = published(site, status="awaiting_signoff") / "pending"
    assert all(stat.S_IMODE(p.stat().st_mode) & 0o077 == 0 for p in (pending, *pending.iterdir()))


@pytest.mark.parametrize("status", ["released", "awaiting_signoff"])
def test_an_existing_outcome_is_never_overwritten(site, status):
    run = published(site, status=status)
    before = {path: path.read_bytes() for path in run.glob("*/*.*")}
    published(site, status=status)
    with pytest.raises(InputError, match="never overwritten"):
        published(site, run_id="another")
    assert {path: path.read_bytes() for path in run.glob("*/*.*")} == before
    assert entries(site) == [("run", "run")]


def test_a_new_run_keeps_the_refusal_before_it(site):
    published(site, status="refused", run_id="first")
    run = published(site, run_id="second")
    assert verify(run / "earlier/first/audit", site.trust_path).status == "refused"
    assert verify(run / "audit", site.trust_path).run_id == "second"


def test_a_file_other_than_the_audited_one_is_not_published(site):
    record = make_record()
    record = record.model_copy(update={"file": record.file.model_copy(update={"sha256": "0" * 64})})
    with pytest.raises(VerificationError, match="SHA-256 differs"):
        published(site, record=record)
    assert listing(site.folder.parent / "run") == ["work"] and entries(site) == []


def test_a_release_that_was_sent_away_still_counts_as_finished(site):
    run = published(site)
    shutil.rmtree(run / "release")
    assert publish.find_finished(site, "inputs of run") == ("run", run, "released")


@pytest.mark.parametrize("fault", ["kill", "full disk"])
def test_a_fault_at_any_step_leaves_no_partial_or_unrecorded_release(tmp_path, fault):
    record = make_record(run_id="run", policy=policy(releases=1))
    published(create_trial_site(tmp_path / "warm-up/site"))  # so that no child pays for imports
    for step in count():
        site = create_trial_site(tmp_path / str(step) / "site")
        run = site.folder.parent / "run"
        if not interrupted(lambda site=site: published(site, record=record), step, fault):
            break
        if (run / "release").exists():
            assert verify(run / "release", site.trust_path).release and entries(site)
        else:
            assert publish.state(run) is publish.find_finished(site, "inputs of run") is None
        published(site, record=record)
        assert verify(run / "release", site.trust_path).release
        assert verify(run / "audit", site.trust_path).status == "released"
        assert entries(site) == [("run", "run")]
        assert (site.folder / "files/run/synthetic.csv").read_bytes() == FILE
    assert step >= 10


def test_runs_at_once_cannot_exceed_a_cap(site):
    published(site, "first")
    capped = policy(releases=2)
    waits = [start(lambda name=name: published(site, name, policy=capped)) for name in "abc"]
    assert sorted(wait() for wait in waits) == [0, 1, 1]
    assert len(list(site.folder.parent.glob("*/release"))) == 2
    assert history(site, PATIENTS).release_count == 2


@pytest.mark.parametrize("cap", [{"releases": 1}, {"attempts": 1}, {"epsilon": 1.5}])
def test_each_cap_is_checked_again_but_never_stops_a_refusal(site, cap):
    private = (candidate("privbayes", budget=r.PrivacyBudget(epsilon=1, delta=1e-6)),)
    ranking = r.Ranking(method="full", order=("privbayes",))
    overrides = {"policy": policy(**cap), "candidates": private, "ranking": ranking}
    published(site, "first", **overrides)
    with pytest.raises(InputError, match="another run has used up"):
        published(site, "second", **overrides)
    assert publish.state(published(site, "others", patients=["Q-1"], **overrides)) == "released"
    known = history(site, PATIENTS)
    assert publish.state(published(site, "second", history=known, **overrides)) == "refused"


def test_a_broken_ledger_stops_publication(site):
    published(site, "first")
    site.ledger_path.write_bytes(b"")
    with pytest.raises(VerificationError, match="ledger"):
        published(site, "second")
    assert not (site.folder.parent / "second/release").exists()


def test_a_locked_folder_excludes_others(tmp_path):
    with lock(tmp_path), pytest.raises(InputError, match="Another gatekeeper"), lock(tmp_path):
        pass
    with lock(tmp_path):
        write_atomically(tmp_path / "file", b"whole")
    assert listing(tmp_path) == ["file"]
