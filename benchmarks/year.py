"""A year of one cohort: 2,000 patients and 300 more a month, each month through the command.

    python -m benchmarks.year --data DIR support2 adult nafld

After the first month, four more recipients ask for the same file. At the end an outside attacker
holds every file. For each month's members they take the best of three scores: under the last file,
under that month's rows, and under those rows less the file before. Patients who were never in the
cohort are the non-members, the attacker's reference, and the test of the last file's predictions.
Linked tables are attacked and scored as one summary row a patient. With --drift, the events are
doubled among the last month's newcomers, and among the non-members whom they are set against.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

from benchmarks import harness
from benchmarks.harness import GATEKEEPER
from benchmarks.outside_attacker import Attacker
from benchmarks.recognition import Tables, public_tables
from benchmarks.tables import CHOICES
from gatekeeper.cohort.linked.writing import stem_of
from gatekeeper.cohort.split import is_holdout

FIRST, MONTHLY, OUTSIDERS = 2000, 300, 3400


class Year:
    def __init__(self, name: str, population: Tables, folder: Path, flags: list[str]) -> None:
        self.population, self.folder, self.flags = population, folder, flags
        self.choices = CHOICES["nafld1" if name == "nafld" else name]
        self.site, self.request = harness.trial_site(folder, 0), folder / "request.yaml"

    def export(self, patients: pd.DataFrame) -> None:
        """Write the tables. The request is drafted once, from the first export."""
        for table, rows in (self.population | {"main": patients}).items():
            rows[rows["id"].isin(patients["id"])].to_csv(self.folder / f"{table}.csv", index=False)
        if not self.request.exists():
            words = ["--target", self.choices.target, "--patient-id", "id", "-o", self.request]
            words += (f"--quasi={name}" for name in self.choices.quasi)
            words += (f"--sensitive={name}" for name in self.choices.sensitive)
            words += (f"--table={t}={self.folder / t}.csv" for t in list(self.population)[1:])
            assert not harness.timed(GATEKEEPER, "init", self.folder / "main.csv", *words).exit_code

    def run(self, name: str, site: Path | None = None) -> dict[str, Any]:
        terms = {"purpose": "Benchmark", "recipient": "One group" if "month" in name else name}
        request = yaml.safe_load(self.request.read_text()) | terms
        self.request.write_text(yaml.safe_dump(request, sort_keys=False))
        out, site = self.folder / name, site or self.site
        done = harness.timed(
            GATEKEEPER, "run", self.request, "--out", out, "--site", site, "--json", *self.flags
        )
        reply = json.loads(done.output)
        result = {key: reply.get(key) for key in ("status", "basis", "rows", "selected")}
        if reply["status"] != "released":
            return result | {"why": reply.get("advice") or reply.get("error")}
        record = harness.record_of(out)
        findings = record.candidate(reply["selected"]).findings
        bound = next(finding.upper for finding in findings if finding.rule == "membership")
        own = record.reuse.parts[-1].membership.upper if record.reuse else bound
        verified = harness.verifies(out / "release", site)
        return result | {"bound": bound, "own": own, "verifies": verified, "seconds": done.seconds}

    def file(self, name: str) -> pd.DataFrame:
        release = self.folder / name / "release"
        main, *children = (pd.read_csv(release / f"{stem_of(t)}.csv") for t in self.population)
        return summarised(main, children)


def summarised(patients: pd.DataFrame, children: list[pd.DataFrame]) -> pd.DataFrame:
    """Add each child table's count of rows and mean numbers, in all and for each label."""
    for number, rows in enumerate(children):
        means = {name: (name, "mean") for name in rows.select_dtypes("number") if name != "id"}
        labelled = [
            part
            for name in rows.select_dtypes(object)
            if name != "id"
            for part in rows.groupby(name)
        ]
        for label, own in [("all", rows), *labelled]:
            each = own.groupby("id").agg(count=("id", "size"), **means)
            patients = patients.join(each.add_prefix(f"{number} {label} "), on="id")
    return patients.fillna({name: 0 for name in patients if name.endswith(" count")})


def drifted(patients: pd.DataFrame, target: str, event: object) -> pd.DataFrame:
    """Return the patients with twice as many events."""
    is_event = patients[target] == event
    further = (~is_event).cumsum() <= is_event.sum()
    return patients.assign(**{target: patients[target].mask(further, event)})


def numbers_as_in(rows: pd.DataFrame, like: pd.DataFrame) -> pd.DataFrame:
    """Return the rows with the columns of `like`. A pooled number is a missing value."""
    rows, numeric = rows.reindex(columns=like.columns), like.select_dtypes("number").columns
    return rows.assign(**{name: pd.to_numeric(rows[name], "coerce") for name in numeric})


def task_auc(rows: pd.DataFrame, test: pd.DataFrame, target: str) -> float:
    both = pd.concat([test, numbers_as_in(rows, test)], ignore_index=True)
    both = both.apply(lambda c: pd.Categorical(c).codes if c.dtype == object else c)
    known, asked = both[len(test) :], both[: len(test)]
    features = [name for name in both if name != target and known[name].count()]
    learner = HistGradientBoostingClassifier(learning_rate=0.05, max_depth=4, random_state=0)
    chances = learner.fit(known[features], known[target]).predict_proba(asked[features])
    return round(float(roc_auc_score(asked[target], chances[:, -1])), 4)


def attack(
    groups: list[pd.DataFrame], files: list[pd.DataFrame], others: pd.DataFrame, last: pd.DataFrame
) -> list[float]:
    """Return the attacker's AUC for each group, whose rows are what its file added.

    `last` are the `others` as they would be in the last month.
    """
    reference, outsiders = others[::2], [others[1::2], last[1::2]]
    attacker = Attacker(pd.concat(groups)[others.columns], pd.concat(outsiders))
    group = np.repeat([*range(len(groups)), -1, -2], list(map(len, (*groups, *outsiders))))
    usual = attacker.likelihood(reference)
    whole = [attacker.likelihood(numbers_as_in(file, others)) for file in files]
    aucs = []
    for number, file in enumerate(files):
        scores = [whole[-1] - usual, whole[number] - usual]
        if number:
            added = attacker.likelihood(numbers_as_in(file[len(files[number - 1]) :], others))
            before = whole[number - 1]
            scores += [added - usual, added - before, whole[number] - before]
        asked = np.isin(group, (number, -2 if file is files[-1] else -1))
        aucs.append(max(roc_auc_score(group[asked] == number, score[asked]) for score in scores))
    return [round(float(auc), 3) for auc in aucs]


def measure(name: str, folder: Path, given: Any) -> None:
    population = public_tables(name, given.data)
    year = Year(name, population, folder, ["--effort", given.effort, "--models", given.models])
    target = year.choices.target
    assert target
    everyone = population["main"].drop(columns=list(year.choices.drop), errors="ignore")
    everyone = everyone.sample(frac=1, random_state=0).reset_index(drop=True)
    ends = [FIRST + MONTHLY * month for month in range(given.months + 1)]
    event = everyone[target].value_counts().idxmin()
    if given.drift:
        everyone[ends[-2] : ends[-1]] = drifted(everyone[ends[-2] : ends[-1]], target, event)
    real = summarised(everyone, list(population.values())[1:])
    result: dict[str, Any] = {"flags": year.flags, "months": []}
    groups, files, start, key = [], [], 0, f"{name} with drift" if given.drift else name
    for month, end in enumerate(ends):
        year.export(everyone[:end])
        found = year.run(f"month{month}")
        result["months"].append(found)
        if not month:
            result["reissues"] = [year.run(f"group{n}") for n in range(given.recipients - 1)]
        if found["status"] == "released":
            own, file = real[start:end], year.file(f"month{month}")
            added = file[len(files[-1]) if files and found["basis"] == "extension" else 0 :]
            found["event_rates"] = [round((r[target] == event).mean(), 3) for r in (own, added)]
            held = is_holdout(own["id"].astype(str).to_numpy(), bytes(32))
            groups, files, start = [*groups, own[~held]], [*files, file], end
        harness.save("year", key, result)
    others = real[-OUTSIDERS:][
        real.columns.intersection(files[-1].columns).drop("id", errors="ignore")
    ]
    last = drifted(others, target, event) if given.drift else others
    result["attacker"] = attack(groups, files, others, last)
    result["task"] = [task_auc(file, others, target) for file in files]
    result["task_real"] = task_auc(real[: ends[-1]], others, target)
    if not given.no_refit:
        (folder / "elsewhere").mkdir()
        if year.run("refit", harness.trial_site(folder / "elsewhere", 0))["status"] == "released":
            result["task_refit"] = task_auc(year.file("refit"), others, target)
    harness.save("year", key, result)


if __name__ == "__main__":
    parser = harness.arguments(__doc__)
    parser.add_argument("tables", nargs="*", default=["support2", "adult", "nafld"])
    parser.add_argument("--months", type=int, default=12)
    parser.add_argument("--recipients", type=int, default=5)
    parser.add_argument("--effort", default="quick")
    parser.add_argument("--models", default="boosted")
    parser.add_argument("--drift", action="store_true")
    parser.add_argument("--no-refit", action="store_true", help="skip the refit on everyone")
    arguments = parser.parse_args()
    for table in arguments.tables:
        with harness.workshop(arguments.keep) as place:
            (Path(place) / table).mkdir(parents=True)
            measure(table, Path(place) / table, arguments)
