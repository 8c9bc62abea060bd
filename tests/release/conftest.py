import pytest

from tests.signing.hospital import blank_page


@pytest.fixture
def quick_notices(monkeypatch):
    """Seal an empty page in place of a notice's. `test_real_reports` has the real ones."""
    monkeypatch.setattr(
        "gatekeeper.report.pdf.render_notice", lambda *arguments: blank_page(arguments[-1])
    )
