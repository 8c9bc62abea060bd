"""Real worker processes, local and behind Dask, on steps that misbehave."""

import psutil
import pytest

from gatekeeper.core.errors import InputError
from gatekeeper.execution import cluster, options
from gatekeeper.execution.cluster import require_tls_off_loopback
from gatekeeper.execution.options import Options
from gatekeeper.execution.pool import open_pool
from gatekeeper.execution.workspace import Workspace
from tests.execution.misbehaving import Do

LOOPBACK = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None, "processes": False}


@pytest.fixture(autouse=True)
def real_workers(workers_in_this_process, monkeypatch):
    monkeypatch.setattr("gatekeeper.execution.pool._local", workers_in_this_process)


@pytest.fixture
def work(tmp_path):
    work = Workspace.of(tmp_path)
    work.create()
    return work


@pytest.mark.parametrize(
    ("code", "limits", "reason"),
    [
        ("os.abort()", {}, "ended with status -6"),
        ("time.sleep(600)", {"time_limit": 1}, "time limit"),
        ("hog = b'x' * 10**9; time.sleep(600)", {"memory_limit": 0.7}, "memory limit"),
        ("raise ValueError('Jane Doe')", {}, "ValueError at "),
    ],
)
def test_a_fault_costs_one_step(work, code, limits, reason):
    bad = Do(code=code)
    with open_pool(work, Options(workers=1, **limits)) as pool:
        error = pool.start(bad).result().error
        # A second may not be enough even to start, so the limit itself is not held against it.
        assert pool.start(Do(code="pass")).result().value or "time_limit" in limits
    assert reason in error and "Jane" not in error
    assert not work.result(bad.key).exists()


def test_steps_that_do_not_fit_side_by_side_take_turns(work, monkeypatch):
    own = psutil.Process().memory_info().rss / 1e9
    monkeypatch.setattr(Options, "gb_together", lambda _: own + 1)
    hog = "hog = b'x' * 7 * 10**8; time.sleep(3); open(f'{name}-{os.getpid()}', 'w').close()"
    with open_pool(work, Options(workers=2)) as pool:
        started = [pool.start(Do(code=f"name = 'done{n}'; {hog}")) for n in range(2)]
        assert all(future.result().value for future in started)
    assert len({path.name.partition("-")[2] for path in work.scratch.glob("done?-*")}) == 1


def test_a_cleared_pool_holds_no_worker_until_the_next_step(work):
    with open_pool(work, Options(workers=1)) as pool:
        assert pool.start(Do(code="open(f'pid-{os.getpid()}', 'w').close()")).result().value
        (noted,) = work.scratch.glob("pid-*")
        pool.clear()
        assert not psutil.pid_exists(int(noted.name.removeprefix("pid-")))
        assert pool.start(Do(code="pass")).result().value


def test_a_full_disk_stops_the_run_instead_of_costing_a_candidate(work):
    with open_pool(work, Options(workers=1)) as pool, pytest.raises(OSError, match="No space"):
        pool.start(Do(code="raise OSError(errno.ENOSPC, 'full')")).result()


def test_what_a_library_writes_or_prints_stays_in_work(work, capfd):
    places = "(tempfile.gettempdir(), os.path.expanduser('~'), '.')"
    code = f"print([open(f'{{p}}/rows{{n}}', 'w').close() for n, p in enumerate({places})])"
    with open_pool(work, Options(workers=1)) as pool:
        assert pool.start(Do(code=code)).result().value
    assert [path.stat().st_mode & 0o777 for path in work.scratch.glob("rows?")] == [0o600] * 3
    assert capfd.readouterr() == ("", "")


def test_dask_runs_a_step_and_says_when_it_has_no_worker(work, monkeypatch):
    from distributed import LocalCluster

    with LocalCluster(n_workers=1, **LOOPBACK) as dask:
        with open_pool(work, Options(scheduler=dask.scheduler_address)) as pool:
            assert pool.start(Do(code="open('made', 'w').close()")).result().value
        assert (work.scratch / "made").exists()
    monkeypatch.setattr(cluster, "_PATIENCE", 0.2)
    with (
        LocalCluster(n_workers=0, **LOOPBACK) as dask,
        open_pool(work, Options(scheduler=dask.scheduler_address)) as pool,
        pytest.raises(InputError, match="has no worker"),
    ):
        pool.start(Do(code="pass")).result()


@pytest.mark.parametrize(
    ("line", "file"),
    [
        ("0::/system.slice/gatekeeper.service", "system.slice/memory.max"),
        ("4:memory:/docker/1", "memory/memory.limit_in_bytes"),
    ],
)
def test_workers_share_a_control_groups_memory_and_not_the_machines(
    tmp_path, monkeypatch, line, file
):
    (tmp_path / "own").write_text(f"{line}\n")
    (tmp_path / file).parent.mkdir()
    (tmp_path / file).write_text("1000000000\n")
    (tmp_path / "memory.max").write_text("max\n")
    monkeypatch.setattr(options, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(options, "_GROUPS", tmp_path)
    assert (Options().worker_count(), Options().gb_allowed()) == (1, pytest.approx(0.9))


def test_only_a_scheduler_on_loopback_may_go_without_tls():
    for address in ("tls://head.example:8786", "127.0.0.1:8786", "tcp://[::1]:8786"):
        require_tls_off_loopback(address)
    for address in ("tcp://192.0.2.1:8786", "head.example:8786", "tcp://localhost.example:1", "["):
        with pytest.raises(InputError, match="over TLS"):
            require_tls_off_loopback(address)
