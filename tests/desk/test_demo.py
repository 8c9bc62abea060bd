"""`demo --desk`, with its real runs."""

import re

import pytest

from gatekeeper.cli.main import main
from gatekeeper.desk.server import serving
from tests.commands import trial_site
from tests.desk.desks import Visitor

pytestmark = pytest.mark.usefixtures("unsteered")


def test_the_demo_has_runs_in_every_state_and_each_has_a_page(tmp_path, monkeypatch):
    pages = []

    def visit(site):
        with serving(site) as url:
            officer = Visitor(url).signed_in()
            pages.append(officer.get("/"))
            for path in set(re.findall(r'(/runs/[^"]+)"', pages[0].content.decode())):
                pages.append(officer.get(path))

    (tmp_path / "simulated").mkdir()
    trial_site(tmp_path / "site")
    monkeypatch.setattr("gatekeeper.cli.commands.demo.serve_until_stopped", visit)
    assert main(["demo", "--desk", "--out", str(tmp_path)]) == 0
    for listed in ("Waiting for sign-off 2", "Deferred 1", "Refused 1", "Released 1"):
        assert listed in pages[0].text
    assert [page.status for page in pages] == [200] * 5
    assert sum("It builds on this run" in page.text for page in pages) == 2
