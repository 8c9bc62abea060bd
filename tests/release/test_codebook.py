"""The codebook is true of the files, says no more than they do, and is under the seal."""

import hashlib
import json
from pathlib import Path
from types import SimpleNamespace

import frictionless
import numpy as np
import pandas as pd
import pytest

from gatekeeper.core.errors import VerificationError
from gatekeeper.core.kinds import Clock, Quantity
from gatekeeper.core.record import ColumnTreatment, Record, ReleasedFile
from gatekeeper.core.request import Output
from gatekeeper.core.schema import Column, Domain, Schema
from gatekeeper.core.shareable import cut
from gatekeeper.formats.codebook import WrittenTable, build_codebook
from gatekeeper.formats.dialect import Dialect
from gatekeeper.formats.reading.cells import ColumnLabels
from gatekeeper.formats.write import write_release
from gatekeeper.release.signoff import approve
from gatekeeper.release.verify import verify
from gatekeeper.report import pages
from gatekeeper.site.trial import create_trial_site
from tests.records import FILE, make_record
from tests.signing.hospital import policy, published

COLUMNS = {
    "id": ("text", ["S1", "S2", "S3"]),
    "age": ("integer", [70.0, np.nan, 85.0]),
    "Größe": ("number", [1.5, 0.1, 2.0]),
    "sex": ("category", ["2", "1", None]),
    "=ward": ("category", ["=A; <b>", "007", "Other (rare)"]),
    "admitted": ("date", pd.to_datetime(["2021-12-01", None, "2020-02-13"])),
    "seen": ("datetime", pd.to_datetime(["2021-01-01 08:05", "2021-01-02 00:00", None])),
    "never": ("number", [np.nan] * 3),
    "dose": ("number", [12.0, 2.5, np.nan]),
    "arrived": ("integer", [485.0, 60.0, 0.0]),
    "arm": ("category", ["placebo", "placebo", "-drug"]),
}
KINDS = {"dose": Quantity(suffix=" mg", limits=("<0.999",)), "arrived": Clock()}
GERMAN = Dialect(encoding="cp1252", delimiter=";", decimal=",", date_format="%d.%m.%Y")
WAYS = {
    "plain": (Output(), GERMAN),
    "German": (Output(dialect="source"), GERMAN),
    "tabs": (Output(dialect="source"), Dialect(bom=True, delimiter="\t", line_end="\r\n")),
    "UTF-16": (Output(dialect="source"), Dialect(encoding="utf-16")),
    "Excel": (Output(format="xlsx"), GERMAN),
    "Parquet": (Output(format="parquet"), GERMAN),
}
SOURCE = SimpleNamespace(
    treatments=(
        ColumnTreatment(name="surname", type="text", role="identifier"),
        ColumnTreatment(name="age", type="integer", role="quasi", coarsened="steps of 5"),
    ),
    labels={
        "sex": ColumnLabels(
            title="Sex at birth", values={"1": "male", "9": "unshown"}, applied=False
        ),
        "age": ColumnLabels(title=None, values={"70": "unused"}, applied=False),
        "Größe": ColumnLabels(title=None, values={"2": "or more"}, applied=False),
        "arm": ColumnLabels(title=None, values={"0": "placebo", "7": "unshown"}, applied=True),
    },
)


def written(folder, stem, columns, output, dialect, source=SOURCE, **keys):
    rows = pd.DataFrame({name: values for name, (_, values) in columns.items()})
    unshown = Domain(low=-999, high=999, categories=("unshown",))
    schema = Schema.model_construct(
        columns=tuple(
            Column(name=name, type=base, public=unshown, kind=KINDS.get(name))
            for name, (base, _) in columns.items()
        )
    )
    path = write_release(rows, schema, output, dialect, folder)
    return WrittenTable(path.rename(path.with_stem(stem)), schema, dialect, source, **keys)


def linked(folder, output, dialect, parent="S3"):
    link = SimpleNamespace(columns=("id",), stem="synthetic", parent_columns=("id",))
    labs = {"id": ("text", ["S1", parent]), "value": ("number", [0.25, 4.0])}
    child = written(folder, "synthetic_Labs", labs, output, dialect, foreign_keys=[link])
    main = written(folder, "synthetic", COLUMNS, output, dialect, primary_key=("id",))
    codebook = build_codebook([main, child], output)
    (folder / "datapackage.json").write_bytes(codebook.package.as_file())
    return codebook


def errors(folder):
    return frictionless.validate(folder / "datapackage.json").flatten(["type", "message"])


@pytest.mark.parametrize("way", WAYS)
def test_frictionless_accepts_it_and_it_holds_what_the_file_shows(tmp_path, way):
    linked(tmp_path, *WAYS[way])
    assert errors(tmp_path) == []
    text = (tmp_path / "datapackage.json").read_text()
    table = json.loads(text)["resources"][0]
    _, age, height, sex, _, admitted, *_ = fields = table["schema"]["fields"]
    kinds = "string integer number integer string date datetime number string string string"
    assert [field["type"] for field in fields] == kinds.split()
    assert age["constraints"] == {"required": False, "minimum": 70, "maximum": 85}
    assert height["constraints"] == {"required": True, "minimum": 0.1, "maximum": 2}
    assert sex["constraints"]["enum"] == [1, 2]
    assert (sex["title"], sex["categories"][0]) == ("Sex at birth", {"value": 1, "label": "male"})
    assert (fields[-3]["unit"], fields[-1]["categories"][-1]["sourceCode"]) == ("mg", "0")
    assert admitted["constraints"]["minimum"] in ("2020-02-13", "13.02.2020")
    assert (table["droppedColumns"], age["coarsened"]) == (["surname"], "steps of 5")
    assert json.loads(text)["$schema"] == "https://datapackage.org/profiles/2.0/datapackage.json"
    assert table["format"] != "csv" or table["dialect"]["doubleQuote"]
    assert table.get("encoding") in (None, "utf-8", "utf-16", "windows-1252")
    # `categories` would say that the field has no other value.
    assert "categories" not in height and height["valueLabels"] == [
        {"value": 2, "label": "or more"}
    ]
    assert "unused" not in text and "unshown" not in text and "999" not in text


def test_a_stored_record_still_gives_the_file_that_was_sealed():
    run = Path(__file__).parents[1] / "stored/v2/run"
    codebook = Record.model_validate_json((run / "audit/record.json").read_bytes()).codebook
    assert codebook.package.as_file() == (run / "release/datapackage.json").read_bytes()


def test_its_keys_are_ones_that_frictionless_enforces(tmp_path):
    linked(tmp_path, *WAYS["plain"], parent="S9")
    assert [kind for kind, _ in errors(tmp_path)] == ["foreign-key"]


def test_the_annex_shows_it_in_the_shareable_edition(tmp_path):
    page = pages.html(cut(make_record(codebook=linked(tmp_path, *WAYS["plain"]))))
    annex = " ".join(page.split('<section id="codebook"')[1].split("</section>")[0].split())
    for words in ("70 to 85", "In steps of 5", "id refers to id in synthetic.csv", "1 = male"):
        assert words in annex
    assert "&lt;b&gt;" in annex


@pytest.mark.parametrize("name", ["synthetic_labs.csv", "datapackage.json"])
def test_every_file_is_sealed(tmp_path, name):
    site = create_trial_site(tmp_path / "site")
    digest = hashlib.sha256(FILE).hexdigest()
    files = tuple(
        ReleasedFile(name=name, sha256=digest, rows=2, columns=3)
        for name in ("synthetic.csv", "synthetic_labs.csv")
    )
    codebook = linked(tmp_path, *WAYS["plain"])
    run = published(site, policy=policy("dpo"), files=files, codebook=codebook)
    original = (run / "pending" / name).read_bytes()
    (run / "pending" / name).write_bytes(original + b" ")
    with pytest.raises(VerificationError, match=f"{name} is not the file"):
        approve(run, site, "dpo")
    (run / "pending" / name).write_bytes(original)
    approve(run, site, "dpo")
    found = verify(run / "release", site.trust_path)
    assert (found.files, found.codebook_sha256) == (files, codebook.sha256)
    (run / "release" / name).unlink()
    with pytest.raises(VerificationError, match=f"{name} is missing"):
        verify(run / "release", site.trust_path)
