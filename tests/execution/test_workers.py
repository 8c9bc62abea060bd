"""Real worker processes, local and behind Dask, on generators that misbehave."""

import pytest

from gatekeeper.cohort.table import load_cohort
from gatekeeper.core.errors import InputError
from gatekeeper.demo.falls import write_demo
from gatekeeper.execution.cluster import require_tls_off_loopback
from gatekeeper.execution.options import Options
from gatekeeper.execution.pool import open_pool
from gatekeeper.execution.tasks import Task
from gatekeeper.execution.workspace import Workspace
from gatekeeper.formats.documents import load_request
from gatekeeper.pipeline.cohort_split import split
from gatekeeper.pipeline.worker_inputs import write_worker_inputs
from gatekeeper.synthesis.recipe import Recipe

GOOD = "print(job.train); return Sample(job.train.sample(job.rows, replace=True, random_state=0))"


@pytest.fixture(autouse=True)
def real_workers(workers_in_this_process, monkeypatch):
    monkeypatch.setattr("gatekeeper.execution.pool._local", workers_in_this_process)


@pytest.fixture
def work(tmp_path):
    work = Workspace.of(tmp_path)
    work.create()
    return work


@pytest.fixture
def fit(work, tmp_path, monkeypatch):
    """The task of fitting a generator with this body."""
    request = load_request(write_demo(tmp_path / "input", 200, 0))
    real_digest = write_worker_inputs(work, split(load_cohort(request), b"secret"), request, 5)
    monkeypatch.syspath_prepend(tmp_path)

    def task(name, body):
        (tmp_path / f"{name}.py").write_text(
            "import errno, os, tempfile, time\n"
            "from gatekeeper.synthesis.models.job import Sample\n"
            f"def generate(job):\n    {body}\n"
        )
        recipe = Recipe(name=name, model=name, title=name, module=name)
        return Task(step="fit", work=work.folder, real_digest=real_digest, seed=0, recipe=recipe)

    return task


@pytest.mark.parametrize(
    ("body", "limits", "reason"),
    [
        ("os.abort()", {}, "ended with status -6"),
        ("time.sleep(600)", {"time_limit": 1}, "time limit"),
        ("hog = b'x' * 10**9; time.sleep(600)", {"memory_limit": 0.7}, "memory limit"),
        ("return Sample(job.train[:3])", {}, "returned 3 rows"),
    ],
)
def test_a_fault_costs_one_candidate(work, fit, body, limits, reason):
    bad, good = fit("bad", body), fit("good", GOOD)
    with open_pool(work, Options(workers=1, **limits)) as submit:
        assert reason in submit(bad).result().error
        # A second may not be enough even to start, so the limit itself is not held against it.
        after = submit(good).result()
    assert after.error is None or "time_limit" in limits
    assert work.finished(bad) is None


def test_a_full_disk_stops_the_run_instead_of_costing_a_candidate(work, fit):
    task = fit("full", "raise OSError(errno.ENOSPC, 'full')")
    with open_pool(work, Options(workers=1)) as submit, pytest.raises(OSError, match="No space"):
        submit(task).result()


def test_what_a_library_writes_or_prints_stays_in_work(work, fit, capfd):
    places = "(tempfile.gettempdir(), os.path.expanduser('~'), '.')"
    body = f"[open(f'{{p}}/rows{{n}}', 'w').close() for n, p in enumerate({places})]; {GOOD}"
    with open_pool(work, Options(workers=1)) as submit:
        assert submit(fit("writer", body)).result().error is None
    assert [path.stat().st_mode & 0o777 for path in work.scratch.glob("rows?")] == [0o600] * 3
    assert capfd.readouterr() == ("", "")


def test_a_candidate_that_was_changed_on_disk_is_made_again(work, fit):
    task = fit("good", GOOD)
    with open_pool(work, Options(workers=1)) as submit:
        made = submit(task).result()
    assert work.finished(task) == made
    work.candidate("good").write_bytes(b"other rows")
    assert work.finished(task) is None


def test_dask_makes_the_same_table(work, fit):
    from distributed import LocalCluster

    task = fit("good", GOOD)
    with open_pool(work, Options(workers=1)) as submit:
        local = submit(task).result()
    work.candidate("good").unlink()
    settings = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    with (
        LocalCluster(n_workers=1, processes=False, **settings) as cluster,
        open_pool(work, Options(scheduler=cluster.scheduler_address)) as submit,
    ):
        assert submit(task).result().table == local.table
    assert work.candidate("good").exists()


def test_only_a_scheduler_on_loopback_may_go_without_tls():
    for address in ("tls://head.example:8786", "127.0.0.1:8786", "tcp://[::1]:8786"):
        require_tls_off_loopback(address)
    for address in ("tcp://192.0.2.1:8786", "head.example:8786", "tcp://localhost.example:1", "["):
        with pytest.raises(InputError, match="over TLS"):
            require_tls_off_loopback(address)
