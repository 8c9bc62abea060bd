import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from gatekeeper.cohort.split import is_holdout
from gatekeeper.core.record import Record
from gatekeeper.ledger import hashes
from tests.commands import QUICK, drafted, edited, gatekeeper, trial_site

FIRST = 1500


def admissions(patients, seed=0):
    """The first patients are the same, however many are asked for."""
    rng, most = np.random.default_rng(seed), 4000
    age, crp = rng.integers(20, 95, most), rng.lognormal(2, 0.8, most).round(1)
    odds = (age - 60) / 10 + 1.5 * (np.log(crp) - 2) - 0.5
    rows = {
        "patient_id": [f"H{70_000_000 + 1_000_000 * seed + 7 * n}" for n in range(most)],
        "age": age,
        "sex": rng.choice(["F", "M"], most),
        "ward": rng.choice(["north", "south", "east"], most),
        "sbp": rng.normal(100 + age / 2, 15).round(),
        "hb": rng.normal(13, 1.6, most).round(1),
        "crp": crp,
        "died": (rng.logistic(size=most) < odds).astype(int),
    }
    return pd.DataFrame(rows)[:patients]


def enter_without_snapshot(ledger, source, run_id="old", **facts):
    """Enter a release as record version 2 did: by id, and by rows under their columns' names."""
    held, names = is_holdout(source.keys, ledger.secret), sorted(source.released)
    parts = [names, *([n for i, n in enumerate(names) if i % 3 != fold] for fold in range(3))]
    keys = [source.keys, *(source.row_keys({n: n for n in part}) for part in parts)]
    keys.append(np.concatenate([each[held] for each in keys]))
    listed, *by_rows, held_out = (
        hashes.store(ledger, hashes.hash_each(ledger.secret, each)) for each in keys
    )
    rows = [
        {"columns": part, "hashes": digest, "count": len(held)}
        for part, digest in zip(parts, by_rows, strict=True)
    ]
    marks = {"id_column": source.id_column, "columns": source.columns, "rows": rows, "traits": {}}
    entry = dict.fromkeys(("folder", "inputs_digest", "policy", "recipient", "purpose"), "x")
    entry |= {"status": "released", "cohort": listed, "patients": len(held)}
    ledger.append("run", run_id, entry | {"marks": marks | {"held_out": held_out}} | facts)
    return held


@dataclass
class Hospital:
    """A site with one release of the first patients, in the folder `first`."""

    folder: Path

    @property
    def site(self):
        return self.folder / "site"

    def request(self, name, rows, target="died", flags=(), **changes):
        ids = ("--patient-id", rows.columns[rows.columns.str.lower() == "patient_id"][0])
        request = drafted(rows, self.folder / name, "--target", target, *ids, *flags)
        # Only a larger export's draft takes it for a rule that no age exceeds the blood pressure.
        rules = yaml.safe_load(request.read_text()).get("rules", [])
        rules = [rule for rule in rules if rule.get("second") != "sbp"]
        return edited(request, **{"recipient": f"Group {name}", "rules": rules} | changes)

    def command(self, *words, code=0):
        return gatekeeper(*words, "--site", self.site, code=code)

    def run(self, request, *flags, code=0):
        out = request.parent / "run"
        return self.command("run", request, "--out", out, *QUICK, *flags, code=code)

    def record(self, name):
        return Record.model_validate_json(
            (self.folder / name / "run/audit/record.json").read_text()
        )

    def file(self, name):
        return self.folder / name / "run/release/synthetic.csv"


@pytest.fixture(scope="session")
def first_release(tmp_path_factory):
    hospital = Hospital(tmp_path_factory.mktemp("hospital"))
    trial_site(hospital.site)
    assert hospital.run(hospital.request("first", admissions(FIRST)))["status"] == "released"
    return hospital


@pytest.fixture
def hospital(first_release, tmp_path):
    return Hospital(shutil.copytree(first_release.folder, tmp_path / "hospital"))
