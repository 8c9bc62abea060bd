import os

import pytest

# Tests run side by side, so no library may take every core.
for setting in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"):
    os.environ[setting] = "1"
os.environ.pop("GATEKEEPER_SITE", None)


@pytest.fixture
def ward(tmp_path, monkeypatch):
    from tests.pipeline.ward import Ward  # after the settings above

    return Ward(tmp_path, monkeypatch)
