import pytest

from tests.pipeline.ward import Ward


@pytest.fixture
def ward(tmp_path, monkeypatch):
    return Ward(tmp_path, monkeypatch)
