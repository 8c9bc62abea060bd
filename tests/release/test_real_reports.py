"""Rendered and signed reports, as other programs read them."""

import shutil
import subprocess
from datetime import UTC, datetime

import pytest

from gatekeeper.release.signoff import approve
from gatekeeper.release.verify import verify
from gatekeeper.release.withdraw import withdraw, write_notices
from gatekeeper.report.language import Formats
from tests.signing.hospital import Hospital, policy, published, rsa_key, time_stamp_server

NAMES = {"dpo": "Dr. Zoë Müller-Łęcka <b>", "controller": "Director " + "of everything " * 3}
ROLES = {
    "en": "Data protection officer, approved on ",
    "de": "Datenschutzbeauftragte(r), genehmigt am ",
}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """In English with ECDSA keys, and in German with RSA keys and time stamps."""
    found = {}
    for language in ROLES:
        hospital = Hospital(tmp_path_factory.mktemp(language))
        for role, name in ({"seal": "Seal"} | NAMES).items():
            key = rsa_key(owner=role) if language == "de" else None
            setattr(hospital, role, hospital.ca.issue(name, key=key))
        with time_stamp_server(hospital.ca) as url:
            site = hospital.site(url if language == "de" else None, crls=[hospital.ca.revoke()])
            run = published(site, real=True, language=language, policy=policy(*NAMES))
            for role in NAMES:
                approve(run, site, role, key=getattr(hospital, role).key_file())
            assert verify(run / "release", site.trust_path).release
            withdraw(site, "run", "The study ended.", {"account": "officer"})
            write_notices(site, "run", run / "notice.pdf")
        found[language] = run
    return found


def said(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="Poppler is not installed")
@pytest.mark.parametrize("language", ROLES)
def test_page_one_shows_who_approved_and_when(runs, language):
    today = Formats(language).day(datetime.now(UTC).date(), "medium")
    for report in runs[language].glob("*/report.pdf"):
        page = said("pdftotext", "-l", "1", report, "-")
        assert NAMES["dpo"] in page and ROLES[language] + today in page
        assert "Director of" in page


@pytest.mark.skipif(not shutil.which("pdfsig"), reason="Poppler's pdfsig is not installed")
@pytest.mark.parametrize("language", ROLES)
def test_poppler_reads_every_signature_as_valid(runs, language):
    for report in runs[language].glob("*/report.pdf"):
        text = said("pdfsig", "-nocert", report)
        assert text.count("Signature is Valid") == text.count("ETSI.CAdES.detached") == 3
        assert text.count("Total document signed") == 1


@pytest.mark.skipif(not shutil.which("verapdf"), reason="veraPDF is not on the PATH")
def test_signed_reports_and_notices_are_pdf_a(runs):
    files = [path for run in runs.values() for path in run.rglob("*.pdf")]
    text = said("verapdf", "--flavour", "3b", "--format", "text", "-v", *files)
    assert [line.split()[0] for line in text.splitlines()] == ["PASS"] * 6, text
