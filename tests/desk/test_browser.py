"""An officer's jobs in real Chromium, on a tablet's width. Every page on the way meets axe-core.

With GATEKEEPER_SCREENSHOTS set to a folder, a picture of each page is kept there.
"""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from types import SimpleNamespace
from zipfile import ZipFile

import pytest
import yaml
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import sync_playwright
from pyhanko.pdf_utils.incremental_writer import IncrementalPdfFileWriter
from pyhanko.sign.signers import PdfSignatureMetadata, PdfSigner

from gatekeeper import Options, run
from gatekeeper.demo.falls import write_demo
from gatekeeper.desk.server import serving
from gatekeeper.site.folder import open_site
from tests.commands import QUICK, SECRET, edited, gatekeeper, installed, text_of
from tests.desk.desks import PASSPHRASE, with_keys
from tests.signing.hospital import Hospital, policy, published

CHROMIUM = shutil.which("chromium")
pytestmark = [
    pytest.mark.usefixtures("unsteered"),
    pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed"),
]


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    folder = tmp_path_factory.mktemp("desk")
    hospital = Hospital(folder)
    site = with_keys(hospital)
    (site.folder / "secret").write_bytes(SECRET)
    (folder / "policy.yaml").write_text(
        yaml.safe_dump(policy("dpo", "controller").model_dump(mode="json"))
    )
    request = edited(write_demo(folder, 2000, 0), policy="policy.yaml", recipient="A university")
    made = gatekeeper("run", request, "--out", folder / "real", "--site", site.folder, *QUICK)
    site = open_site(site.folder)
    published(site, "unwanted", patients=("Q-1",), policy=policy("dpo"))
    published(site, "leaking", patients=("R-1",), status="refused")
    loopback_only = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with serving(site.folder) as url, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=[loopback_only])
        shared = {"hospital": hospital, "site": site, "folder": folder, "request": request}
        yield SimpleNamespace(**shared, run=made, url=url, browser=browser)
        browser.close()


@pytest.fixture
def visit(desk):
    """Opens the desk in a language. Nothing may come from another host, or break the policy."""
    faults, origin = [], desk.url.partition("?")[0]

    def opened(locale, url=desk.url):
        page = desk.browser.new_page(locale=locale, viewport={"width": 768, "height": 1024})
        page.set_default_timeout(120_000)
        page.on("request", lambda r: r.url.startswith((origin, "data:")) or faults.append(r.url))
        page.on("console", lambda m: "Content Security" in m.text and faults.append(m.text))
        page.goto(url)
        return page

    yield opened
    assert not faults


def looked_at(page, name):
    """Return the page's text, if it fits the screen and axe-core finds no serious fault."""
    violations = Axe().run(page).response["violations"]
    assert not [v for v in violations if v["impact"] in ("serious", "critical")], name
    assert page.evaluate("document.documentElement.scrollWidth") <= 768, name
    if folder := os.environ.get("GATEKEEPER_SCREENSHOTS"):
        language = page.get_attribute("html", "lang")
        page.screenshot(path=f"{folder}/{name}-{language}.png", full_page=True)
    return " ".join(page.inner_text("main").split())


def tab_to(page, selector):
    for _ in range(60):
        page.keyboard.press("Tab")
        if page.evaluate("selector => document.activeElement.matches(selector)", selector):
            return
    raise AssertionError(f"The keyboard does not reach {selector}")


def enter(page):
    with page.expect_navigation():
        page.keyboard.press("Enter")


def aside(function, *arguments):
    """Signing needs an event loop, and Playwright has this thread's."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function, *arguments).result()


def downloaded(page, name, folder):
    with page.expect_download() as download:
        page.get_by_role("link", name=name).click()
    path = folder / download.value.suggested_filename
    download.value.save_as(path)
    return path


def test_from_the_inbox_to_a_verified_release_and_its_withdrawal(desk, visit, tmp_path):
    run_id, trust = desk.run["run_id"], desk.site.trust_path
    patient = (desk.folder / "simulated_falls.csv").read_text().splitlines()[1].split(",")[0]

    page = visit("en-GB")  # the officer, by keyboard alone
    assert "secret" not in page.url and "A university" in looked_at(page, "inbox")
    tab_to(page, f'[href$="/runs/{run_id}"]')
    enter(page)
    said = looked_at(page, "waiting")
    assert "Removed patient_id" in said and "Not tested" in said and patient not in said
    assert page.evaluate("[...document.images].filter(image => image.naturalWidth).length") >= 10
    for passphrase in ("mistyped", PASSPHRASE):
        tab_to(page, "#approve-passphrase")
        page.keyboard.type(passphrase)
        enter(page)
        assert ("is wrong" in page.inner_text("main")) == (passphrase != PASSPHRASE)

    page = visit("de-DE")  # the controller, with their own software
    looked_at(page, "inbox")
    page.click(f'[href$="/runs/{run_id}"]')
    assert "Genehmigt Officer" in looked_at(page, "waiting")
    signer = PdfSigner(PdfSignatureMetadata("controller"), desk.hospital.controller.signer())
    for link, field in (("Dossier zum Signieren", "dossier"), ("Bericht zum Signieren", "report")):
        copy = downloaded(page, link, tmp_path)
        writer = IncrementalPdfFileWriter(BytesIO(copy.read_bytes()))
        copy.write_bytes(aside(signer.sign_pdf, writer).getvalue())
        page.set_input_files(f"#upload-{field}", copy)
    page.get_by_role("button", name="Beide Berichte einreichen").click()
    assert "Freigegeben" in looked_at(page, "released")

    page.get_by_role("link", name="English").click()
    looked_at(page, "released")
    ZipFile(downloaded(page, "Download the release", tmp_path)).extractall(tmp_path / "release")
    said = installed("verify", tmp_path / "release", "--trust", trust, "--json")
    assert said.returncode == 0
    verified = json.loads(said.stdout)
    assert [each["name"] for each in verified["signatures"]] == ["Seal", "Officer", "Director"]
    assert "Shareable edition" in text_of(downloaded(page, "ethics submission", tmp_path))

    again = (edited(desk.request, recipient="A college"), desk.folder / "again", desk.site.folder)
    aside(run, *again, Options(effort="quick", models=("boosted",)))
    page.get_by_role("link", name="Inbox").click()
    page.get_by_role("row", name="A college").get_by_role("link").click()
    said = looked_at(page, "reissue")
    assert "Recipient A university A college" in said and "Director approved that" in said

    page.get_by_role("link", name="Find a patient").click()
    page.get_by_label("Patient id").fill(patient)
    enter(page)
    assert "A university" in looked_at(page, "patient") and patient not in page.url
    page.click(f'[href$="/runs/{run_id}"]')
    page.get_by_label("Reason").fill("A patient objected.")
    page.get_by_label("Passphrase or PIN").fill(PASSPHRASE)
    page.get_by_role("button", name="Withdraw").click()
    assert "Withdrawn Officer" in looked_at(page, "withdrawn")
    notice = downloaded(page, "Notice for A university", tmp_path)
    assert "withdrawn the release" in text_of(notice)
    assert page.goto(page.url.partition("?")[0] + "/release.zip").status == 403
    looked_at(page, "error")


def test_a_rejection_keeps_its_reason(desk, visit):
    page = visit("de-DE")
    page.click('[href$="/runs/unwanted"]')
    tab_to(page, "#reject-reason")
    page.keyboard.type("Der Zweck ist zu weit.")
    tab_to(page, "#reject-passphrase")
    page.keyboard.type(PASSPHRASE)
    enter(page)
    assert "Der Zweck ist zu weit." in looked_at(page, "rejected")
    assert not (desk.folder / "unwanted/pending").exists()


def test_a_refusal_says_why_and_offers_no_signature(visit):
    page = visit("en-GB")
    page.click('[href$="/runs/leaking"]')
    assert "can tell too well" in looked_at(page, "refused")
    assert not page.locator("main form").count()


def test_a_stranger_is_told_what_to_do(desk, visit):
    page = visit("de-DE", desk.url.partition("?")[0])
    assert "Öffnen Sie die Adresse" in looked_at(page, "stranger")
