import html
import json
import re
from base64 import b64decode
from io import BytesIO
from pathlib import Path

import pytest
from babel.messages.extract import extract_from_dir
from PIL import Image

from gatekeeper.core import rules
from gatekeeper.core.decision import replay
from gatekeeper.core.errors import InputError
from gatekeeper.core.policy import Policy
from gatekeeper.core.record import PlantedRuns, Record
from gatekeeper.core.request import Request
from gatekeeper.core.shareable import cut
from gatekeeper.demo.falls import write_demo
from gatekeeper.report import branding, pages, pdf
from gatekeeper.report.language import Formats, catalogue
from tests.commands import gatekeeper
from tests.records import candidate, make_record
from tests.report import specimens

OUTCOMES = {
    "released": make_record,
    "awaiting": lambda **changes: make_record("awaiting_signoff", **changes),
    "troubled": specimens.troubled,
    "no holdout": specimens.without_holdout,
    "capped": specimens.capped,
    "all crashed": specimens.all_crashed,
    "metric failed": specimens.one_metric_failed,
    "private": specimens.private,
    "breaks rules": lambda **changes: specimens.private(3, **changes),
}


def text_of(record, overrides=None):
    body = re.sub(r"(?s)<style.*?</style>", "", pages.html(record, overrides))
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())


@pytest.mark.parametrize("language", ["en", "de"])
@pytest.mark.parametrize("outcome", OUTCOMES)
def test_every_outcome_reads_in_both_editions(outcome, language):
    record = OUTCOMES[outcome](language=language)
    for edition in (record, cut(record)) if record.file else (record,):
        text = text_of(edition)
        assert not re.search(r"\bnan\b|%\(\w+\)s", text)
        assert (make_record().file.sha256 in text) == bool(record.file)
        assert ("legally anonymous" in text) == (language == "en")


def test_german_has_every_sentence_with_its_placeholders():
    options = {"**.html": {"trimmed": "true", "newstyle_gettext": "true", "silent": "false"}}
    found = extract_from_dir(pages.TEMPLATES, [("**.html", "jinja2.ext:babel_extract")], options)
    found = [*found, *extract_from_dir(Path(rules.__file__).parent)]
    wanted = {message if isinstance(message, str) else message[0] for _, _, message, *_ in found}
    german = catalogue("de")
    translated = {m.id[0] if m.pluralizable else m.id for m in german if m.id and m.string}
    assert translated == wanted
    assert not list(german.check())


def test_numbers_and_dates_are_local():
    day = make_record().created.replace(year=2026, month=3, day=4).date()
    written = [(f.number(-1234.5, 1), f.day(day)) for f in (Formats("en"), Formats("de"))]
    assert written == [("−1,234.5", "4 March 2026"), ("−1.234,5", "4. März 2026")]


def test_a_users_text_stays_text():
    page = pages.html(specimens.wordy())
    assert '<b>"x"' not in page
    assert '<b>"x" & =SUM(A1) %(s)s {{ 7*7 }}</b>' in text_of(specimens.wordy())
    assert "[U+75C5]" in page and "病" not in page


def test_the_shareable_edition_keeps_the_decision_and_nothing_of_the_losers():
    record = make_record(inputs="keyed digest")
    shared = Record.model_validate_json(cut(record).model_dump_json())
    assert shared.decision.selected == "boosted" and replay(shared) == []
    said = shared.model_dump_json() + text_of(shared)
    for kept_inside in ("tabdiff", "Tabdiff", "keyed digest", "9b9b", "3204", "3,204", "0.5363"):
        assert kept_inside not in said
    assert json.loads(shared.model_dump_json())["cohort"]["opted_out"] == 5
    bounds = shared.candidates[0].findings[0]
    assert (bounds.rule, bounds.lower, bounds.upper) == ("membership", 0.48, 0.54)


def test_rounding_outward_never_crosses_a_limit():
    close = candidate("boosted", membership=(0.55, 0.58, 0.5999), lift_kept=(0.7501, 0.8, 0.85))
    shared = cut(make_record(candidates=(close,)))
    assert shared.decision.status == "released" and replay(shared) == []


def test_a_hospitals_template_replaces_the_shipped_one(tmp_path):
    (tmp_path / "letterhead.html").write_text("Klinikum {{ record.hospital | upper }}")
    assert branding.problems(branding.Branding(templates=tmp_path)) == []
    assert "Klinikum TRIAL HOSPITAL" in text_of(make_record(), tmp_path)


@pytest.mark.parametrize(
    ("name", "source", "cause"),
    [
        ("letterhead.html", "{% if %}", "line 1"),
        ("letterhead.html", "{{ patients }}", "unknown patients"),
        ("letterhead.html", '<img src="logo.png">', "never loads"),
        ("custom.css", '{% include "colours.css" %}', "unknown colours.css"),
    ],
)
def test_a_faulty_template_is_named_before_any_training(tmp_path, name, source, cause):
    (tmp_path / name).write_text(source)
    (problem,) = branding.problems(branding.Branding(templates=tmp_path))
    assert cause in problem.cause


def test_a_report_loads_no_file(tmp_path):
    Image.new("RGB", (4, 4)).save(tmp_path / "logo.png")
    (tmp_path / "letterhead.html").write_text(f'<img src="{(tmp_path / "logo.png").as_uri()}">')
    with pytest.raises(InputError, match="never loads"):
        pdf.render(make_record(), branding.Branding(templates=tmp_path))


def test_a_print_shops_logo_becomes_one_that_pdf_a_allows(tmp_path):
    Image.new("CMYK", (4000, 600)).save(tmp_path / "logo.jpg")
    image = Image.open(BytesIO(b64decode(branding.logo_url(tmp_path / "logo.jpg").split(",")[1])))
    assert (image.mode, image.size) == ("RGBA", (1600, 240))


def test_a_hospitals_copy_of_older_templates_is_ignored_with_a_warning():
    folder = Path(__file__).parents[1] / "stored/v1/awaiting_signoff/site/templates"
    record, look = make_record(), branding.Branding(templates=folder)
    assert text_of(record, folder) == text_of(record)
    assert branding.problems(look) == []
    (warning,) = branding.warnings(look)
    assert "sections/rules.html" in warning.cause and "letterhead" not in warning.cause


def test_check_warns_of_a_template_that_would_be_ignored(tmp_path):
    (tmp_path / "look").mkdir()
    (tmp_path / "look/decision.html").write_text("Passed")
    gatekeeper("setup", "--site", tmp_path / "site", "--trial", "--templates", tmp_path / "look")
    said = gatekeeper("check", write_demo(tmp_path, 300, 0), "--site", tmp_path / "site")
    assert sum("are ignored: decision.html" in str(w) for w in said["warnings"]) == 1


def page_1(record):
    return text_of(record).split(" Contents ")[0]


def test_page_1_shows_every_estimate_with_its_interval():
    said = page_1(make_record())
    assert "0.511 0.486 to 0.536 at most 0.60 ✓ Passed" in said
    assert "1.1× 0.3× to 4.3× alarm level 3× ✓ No alarm" in said
    assert "0.0% −0.2% to 0.2% alarm level 0% ✓ No alarm" in said
    assert "or more" not in said and "above its level" not in said


@pytest.mark.parametrize(
    ("figures", "verdict", "meaning"),
    [
        ((0.9, 6.9, 68), "? Not ruled out", "A leak is not ruled out"),
        ((1.4, 2.7, 3.8), "✓ No alarm", "more exposed than non-members"),
    ],
)
def test_a_silent_alarm_reassures_no_further_than_its_figures(figures, verdict, meaning):
    record = make_record(candidates=(candidate("boosted", top_ranked=figures, outliers=figures),))
    for edition in (record, cut(record)):
        lower, value, upper = (f"{figure:.1f}×" for figure in figures)
        assert f"{value} {lower} to {upper} alarm level 3× {verdict}" in page_1(edition)
        assert ("estimate is above its level" in page_1(edition)) == (figures[1] > 3)
        assert meaning in text_of(edition) and "no clear sign" not in text_of(edition)


@pytest.mark.parametrize(
    ("exact", "said"), [(15, "copies of 15 patients would"), (None, "cannot be told from chance")]
)
def test_page_1_says_what_could_go_unnoticed_and_who_is_worst_off(exact, said):
    record = make_record(candidates=(specimens.with_limits(candidate("boosted"), exact=exact),))
    for edition in (record, cut(record)):
        assert said in page_1(edition) and "attack reached 0.58 (up to 0.66)" in page_1(edition)


def test_rows_chosen_for_everyone_are_not_said_to_have_passed_the_full_audit():
    chosen = make_record(candidates=(specimens.with_limits(candidate("boosted")),))
    for edition in (chosen, cut(chosen)):
        assert "tested on trial files" in page_1(edition)
        assert "exactly the rows that passed" not in text_of(edition)
    assert "trial file" not in page_1(make_record())
    assert "exactly the rows that passed" in text_of(make_record())


def test_page_1_says_if_the_control_needed_made_up_measurements():
    plain = make_record().control
    runs = PlantedRuns(marked=True, finding=plain.findings[0])
    for change in ({"leak": "marked_copies"}, {"histories": runs}):
        assert "made-up" in page_1(make_record(control=plain.model_copy(update=change)))
    assert "made-up" not in page_1(make_record())


def test_a_pass_under_a_lax_policy_is_not_called_harmless():
    lax = make_record().policy.model_dump()
    lax["privacy"]["membership"]["limit"] = 0.9
    leaking = (candidate("boosted", membership=(0.8, 0.82, 0.85)),)
    said = text_of(make_record(candidates=leaking, policy=Policy.model_validate(lax)))
    assert "may be large: as much as 0.85" in said and "little better than by guessing" not in said


def test_page_1_says_how_to_sign():
    assert "gatekeeper approve" in page_1(make_record("awaiting_signoff"))


@pytest.mark.parametrize(
    ("data", "named"),
    [
        ({"path": "/exports/falls.xlsx", "sheet": "Ward 3"}, "falls.xlsx"),
        ({"database": {"url_env": "CLINIC_URL", "query": "SELECT 1 WHERE id <> 4711"}}, "CLINIC"),
    ],
)
def test_only_the_dossier_names_the_source_data(data, named):
    terms = make_record().terms.model_dump()
    record = make_record(request=Request(data=data, columns={"age": {"type": "integer"}}, **terms))
    assert named in page_1(record) and "4711" not in text_of(record)
    assert named not in text_of(cut(record)) + cut(record).model_dump_json()


def test_the_law_annex_sorts_every_privacy_rule_under_a_criterion_of_the_draft():
    annex = text_of(make_record()).split("draft Guidelines 02/2026")[1].split("HIPAA")[0]
    isolation, linkage, inference = re.split("No (?:record isolation|linkage|inference)", annex)[1:]
    assert "Copies" in isolation and "Linking" in linkage and "Telling who" in inference
    assert all(rule.title in annex for rule in rules.RULES if rule.kind == "privacy")


def test_the_comparison_marks_each_model_that_had_only_its_short_training():
    efforts = {"boosted": "standard", "ctgan": "quick"}
    raced = tuple(candidate(name).model_copy(update={"effort": e}) for name, e in efforts.items())
    said = text_of(make_record(candidates=raced))
    assert "Ctgan short training only" in said and said.count("short training only") == 1


@pytest.mark.parametrize("language", ["en", "de"])
def test_no_two_sentences_run_together(language):
    stored = Path(__file__).parents[1] / "stored/v2/run/audit/record.json"
    whole = Record.model_validate(json.loads(stored.read_bytes()) | {"language": language})
    for record in (whole, specimens.troubled(language=language)):
        assert not re.findall(r"\w+[a-z][.:;][A-Z]\w+", text_of(record))


@pytest.mark.parametrize(
    ("language", "said"), [("en", "Settle both"), ("de", "Empfänger Nicht angegeben")]
)
def test_a_draft_sends_the_file_to_nobody(language, said):
    terms = make_record().terms.model_copy(update={"recipient": "Not stated"})
    text = text_of(make_record(terms=terms, language=language))
    assert said in text and "recipient below" not in text
