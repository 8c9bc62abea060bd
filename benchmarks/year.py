"""A year of one cohort: 2,000 patients and 300 more a month, each month through the command.

    python -m benchmarks.year --data DIR support2 adult nafld

After the first month, four more recipients ask for the same file. At the end an outside attacker
holds every file. For each month's members they take the best of three scores: under the last file,
under that month's rows, and under those rows less the file before. Patients who were never in the
cohort are the non-members, the attacker's reference, and the test of the last file's predictions.
Of nafld, only the patient table is attacked and scored. With --drift, the events among the last
month's newcomers are doubled.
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
        return pd.read_csv(self.folder / name / "release/synthetic.csv")


def numbers_as_in(rows: pd.DataFrame, like: pd.DataFrame) -> pd.DataFrame:
    """Return the rows with the columns of `like`. A pooled number is a missing value."""
    numeric = like.select_dtypes("number").columns
    return rows[like.columns].assign(**{n: pd.to_numeric(rows[n], "coerce") for n in numeric})


def task_auc(rows: pd.DataFrame, test: pd.DataFrame, target: str) -> float:
    both = pd.concat([test, numbers_as_in(rows, test)], ignore_index=True)
    both = both.apply(lambda c: pd.Categorical(c).codes if c.dtype == object else c)
    known, asked = both[len(test) :], both[: len(test)]
    features = [name for name in both if name != target and known[name].count()]
    learner = HistGradientBoostingClassifier(learning_rate=0.05, max_depth=4, random_state=0)
    chances = learner.fit(known[features], known[target]).predict_proba(asked[features])
    return round(float(roc_auc_score(asked[target], chances[:, -1])), 4)


def attack(
    groups: list[pd.DataFrame], files: list[pd.DataFrame], others: pd.DataFrame
) -> list[float]:
    """Return the attacker's AUC for each group, whose rows are what its file added."""
    reference, outsiders = others[::2], others[1::2]
    attacker = Attacker(pd.concat(groups)[others.columns], outsiders)
    group = np.repeat([*range(len(groups)), -1], [*map(len, groups), len(outsiders)])
    usual = attacker.likelihood(reference)
    whole = [attacker.likelihood(numbers_as_in(file, others)) for file in files]
    aucs = []
    for number, file in enumerate(files):
        scores = [whole[-1] - usual, whole[number] - usual]
        if number:
            added = attacker.likelihood(numbers_as_in(file[len(files[number - 1]) :], others))
            before = whole[number - 1]
            scores += [added - usual, added - before, whole[number] - before]
        asked = np.isin(group, (number, -1))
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
        is_event = everyone[target][ends[-2] : ends[-1]] == event
        everyone.loc[is_event.index[~is_event][: is_event.sum()], target] = event
    result: dict[str, Any] = {"flags": year.flags, "months": []}
    groups, files, start = [], [], 0
    for month, end in enumerate(ends):
        year.export(everyone[:end])
        found = year.run(f"month{month}")
        result["months"].append(found)
        if not month:
            result["reissues"] = [year.run(f"group{n}") for n in range(given.recipients - 1)]
        if found["status"] == "released":
            own, file = everyone[start:end], year.file(f"month{month}")
            added = file[len(files[-1]) if files and found["basis"] == "extension" else 0 :]
            found["event_rates"] = [round((r[target] == event).mean(), 3) for r in (own, added)]
            held = is_holdout(own["id"].astype(str).to_numpy(), bytes(32))
            groups, files, start = [*groups, own[~held]], [*files, file], end
        harness.save("year", name, result)
    others = everyone[-OUTSIDERS:][[column for column in files[-1] if column != "id"]]
    result["attacker"] = attack(groups, files, others)
    result["task"] = [task_auc(file, others, target) for file in files]
    result["task_real"] = task_auc(everyone[: ends[-1]], others, target)
    if not given.no_refit:
        (folder / "elsewhere").mkdir()
        if year.run("refit", harness.trial_site(folder / "elsewhere", 0))["status"] == "released":
            result["task_refit"] = task_auc(year.file("refit"), others, target)
    harness.save("year", name, result)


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
