"""Commands run in the test's own process, and leave out the metrics that only inform the report.

`commands.installed` has real workers and every metric, and the `ward` fixture can ask for them.
"""

import gc
import os
from unittest.mock import patch

import pytest

# Tests run side by side, so no library may take every core.
for setting in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"):
    os.environ[setting] = "1"
gc.set_threshold(50_000)  # as in the product
os.environ.pop("GATEKEEPER_SITE", None)

# `make test-long` runs the tests in these files, and those that need one of these fixtures.
_LONG_FILES = (
    *("desk/test_browser", "desk/test_demo", "pipeline/test_any_table", "pipeline/test_rehearsals"),
    *("attacks/test_untidy_cohorts", "generators/private/test_audit", "study/test_study"),
    *("release/test_real_reports", "ledger/test_disguises"),
)
_LONG_FIXTURES = {
    "data/test_omop": "released",
    "linked/test_release": "hospital",
    "data/kinds/test_mixed": "ran",
}
# These start first, so that no core waits for one at the end.
_FIRST = ("cli/test_main_job", "ledger/test_reuse", *_LONG_FIXTURES, "cli/test_promises")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    def file_of(item):
        return item.nodeid.partition(".py")[0].removeprefix("tests/")

    for item in items:
        if file_of(item) in _LONG_FILES or _LONG_FIXTURES.get(file_of(item)) in item.fixturenames:
            item.add_marker("long")
    items.sort(key=lambda item: file_of(item) not in _FIRST)


@pytest.fixture
def ward(tmp_path, monkeypatch):
    from tests.pipeline.ward import Ward  # after the settings above

    return Ward(tmp_path, monkeypatch)


@pytest.fixture(scope="session", autouse=True)
def workers_in_this_process():
    """A worker's start costs seconds of imports. Yields the real workers' context."""
    from benchmarks.in_process import attempt, workers
    from gatekeeper.execution import pool

    real, skipped = pool._local, ("baseline", "measure", "anonymeter")
    with patch.object(pool, "_local", workers(lambda step: attempt(step, skipped))):
        yield real


@pytest.fixture(scope="module")
def unsteered():
    """No undeclared figures. They take a bound near its limit, which then costs rehearsals."""
    with patch("gatekeeper.pipeline.plan.figures_afforded", lambda *_: 0):
        yield
