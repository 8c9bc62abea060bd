import gc
import os
import pickle
import threading
from contextlib import nullcontext

import pytest

# Tests run side by side, so no library may take every core.
for setting in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"):
    os.environ[setting] = "1"
gc.set_threshold(50_000)  # as in the product
os.environ.pop("GATEKEEPER_SITE", None)


@pytest.fixture
def ward(tmp_path, monkeypatch):
    from tests.pipeline.ward import Ward  # after the settings above

    return Ward(tmp_path, monkeypatch)


@pytest.fixture(scope="session", autouse=True)
def workers_in_this_process():
    """A worker's start costs seconds of imports. `commands.installed` has real ones."""
    from gatekeeper.execution import pool

    one_at_a_time = threading.Lock()

    def execute(step):
        with one_at_a_time:
            return pickle.loads(step).attempt().model_dump_json()

    real = pool._local
    pool._local = lambda work, options: nullcontext(execute)
    yield real
    pool._local = real
