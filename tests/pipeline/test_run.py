import json

import pandas as pd
import pytest

import gatekeeper
from gatekeeper.core.errors import InputError
from gatekeeper.core.shareable import about
from gatekeeper.demo.falls import SCHEMA
from gatekeeper.evaluation.attacks import findings
from gatekeeper.evaluation.metrics.catalogue import CATALOGUE as METRICS
from gatekeeper.files import lock
from gatekeeper.pipeline.purge import purge
from gatekeeper.site.folder import open_site
from tests.pipeline.ward import copier, crasher, failed_rules, fresh, verdicts


def test_honest_rows_are_released_exactly_as_audited_and_never_overwritten(ward):
    ward.models(fresh=fresh, copier=copier, crasher=crasher)
    ward.with_every_metric()
    run = ward.run(keep_work=True)
    assert verdicts(run) == {"fresh": "pass", "copier": "fail", "crasher": "error"}
    assert run.record.candidate("crasher").error.startswith("ValueError at ")
    assert "age" not in run.record.candidate("crasher").error
    assert {m.metric for m in run.record.candidate("fresh").measurements} == {*METRICS}
    assert len(run.record.baseline) == len(METRICS)
    assert gatekeeper.verify(ward.out / "release", ward.trust).release

    work = ward.out / "work"
    train, holdout = (pd.read_parquet(work / f"{side}.parquet") for side in ("train", "holdout"))
    assert not set(train.patient_id) & set(holdout.patient_id)
    released = pd.read_csv(run.file, parse_dates=["admission_date", "discharge_date"])
    audited = pd.read_parquet(work / "candidates" / "fresh.parquet")
    assert list(released) == SCHEMA.names and len(released) == about(len(train) + len(holdout), 5)
    pd.testing.assert_frame_equal(released, audited, check_dtype=False)
    assert work.stat().st_mode & 0o077 == 0

    assert purge(ward.out, open_site(ward.site)) > 0 and not work.exists()
    ward.tasks.clear()
    assert ward.run().unchanged and not ward.tasks
    before = run.file.read_bytes()
    with pytest.raises(InputError, match="never overwritten"):
        ward.run(seed=1)
    assert run.file.read_bytes() == before


@pytest.mark.parametrize("policy", ["controlled-research", "public"])
def test_a_copy_of_the_training_rows_is_refused_with_a_signed_report(ward, policy):
    ward.models(copier=copier)
    run = ward.run(policy=policy)
    assert run.status == "refused" and run.file is None
    assert {"membership", "copies"} <= failed_rules(run, "copier")
    assert [path.name for path in ward.out.iterdir()] == ["audit"]
    assert not gatekeeper.verify(ward.out / "audit", ward.trust).release


@pytest.mark.parametrize(
    "broken",
    [
        "gatekeeper.evaluation.metrics.floors.lifts",
        "gatekeeper.evaluation.metrics.privacy.shadow.pick",
    ],
)
def test_a_measurement_that_crashes_lets_nothing_out(ward, monkeypatch, broken):
    monkeypatch.setattr(broken, None)
    ward.skipped.remove("measure")
    ward.models(fresh=fresh)
    run = ward.run()
    assert run.status == "refused" and verdicts(run) == {"fresh": "inconclusive"}


def test_a_leaking_model_climbs_the_ladder_and_every_attempt_is_recorded(ward):
    ward.models(rungs=2, leaky=lambda job: fresh(job) if job.regularisation else copier(job))
    run = ward.run()
    assert verdicts(run) == {"leaky": "fail", "leaky-refit1": "pass"}
    assert run.record.candidates_tried == 2 and run.record.alpha == pytest.approx(0.05 / 10)


def test_a_run_resumes_and_redoes_only_what_a_change_invalidates(ward, monkeypatch):
    ward.models(fresh=fresh)
    execute = ward.execute

    def interrupted(task):
        if task.name not in ("fit", "screen"):
            raise KeyboardInterrupt
        return execute(task)

    def fits_until_interrupted(**options):
        ward.tasks.clear()
        with pytest.raises(KeyboardInterrupt):
            ward.run(**options)
        assert not (ward.out / "release").exists()
        return ward.steps("fit")

    with monkeypatch.context() as patch:
        patch.setattr(ward, "execute", interrupted)
        assert fits_until_interrupted() == ["fresh"]
        assert fits_until_interrupted(policy=ward.policy(valid_days=30)) == []
        assert fits_until_interrupted(policy="public") == ["fresh"]  # another cell size
        ward.data.write_text("".join(ward.data.read_text().splitlines(keepends=True)[:-30]))
        assert fits_until_interrupted() == ["fresh"]
    ward.tasks.clear()
    assert ward.run().status == "released"
    assert ward.steps("fit") == ward.steps("screen") == []


def test_two_runs_on_one_folder_exclude_each_other(ward):
    ward.out.mkdir()
    with lock(ward.out), pytest.raises(InputError, match="Another gatekeeper command"):
        ward.run()


def test_the_cap_on_releases_refuses_before_any_training(ward):
    ward.models(fresh=fresh)
    policy = ward.policy(caps={"releases": 1})
    assert ward.run(policy=policy).status == "released"
    ward.tasks.clear()
    again = ward.run(ward.folder / "again", policy=policy, seed=1, fresh=True)
    assert again.record.decision.obstacles == ("release_cap",) and not ward.tasks
    stored = json.loads((again.folder / "audit" / "record.json").read_text())
    assert stored["history"]["releases"][0]["shared_patients"] == again.record.cohort.patients


def test_a_lack_of_memory_is_no_finding_that_a_resumed_run_keeps(ward, monkeypatch):
    def exhausted(*_):
        raise MemoryError

    ward.models(fresh=fresh)
    with monkeypatch.context() as patch:
        patch.setitem(findings._MEASURES, "linkability", exhausted)
        with pytest.raises(gatekeeper.GatekeeperError, match="Every model failed"):
            ward.run()
    assert verdicts(ward.run(memory_limit=64)) == {"fresh": "pass"}
    assert ward.steps("fit") == ["fresh"]
