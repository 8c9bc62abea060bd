"""Whole runs on the public tables: what is released, and each model's quality and leak.

python -m benchmarks.releases --data DIR adult aids --seeds 0 1 2
python -m benchmarks.releases --table
"""

import gzip
import json
from pathlib import Path
from statistics import median
from typing import Any

import pandas as pd

from benchmarks import harness, in_process
from benchmarks.harness import GATEKEEPER
from benchmarks.tables import FILES, write_request
from gatekeeper.core.record import Candidate, Record
from gatekeeper.synthesis.models.catalogue import CATALOGUE

USUAL = {"policy": "controlled-research", "effort": "standard", "ranking": "auto"}
_COMPARED = ("adult", "aids", "diabetes_brfss", "support2")


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("tables", nargs="*")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--sample", type=int, help="use so many rows of each gzipped table")
    parser.add_argument("--table", action="store_true", help="print the stored medians")
    for name, default in USUAL.items():
        parser.add_argument(f"--{name}", default=default)
    options = parser.parse_args()
    flags = {name: getattr(options, name) for name in USUAL}
    with harness.workshop(options.keep) as place:
        for seed in options.seeds:
            for table in options.tables:
                run_table(table, options.data, Path(place), seed, options.sample, **flags)
    if options.table:
        print(markdown())


def run_table(
    table: str, data: Path, place: Path, seed: int = 0, sample: int | None = None, **flags: str
) -> dict[str, Any]:
    flags = USUAL | flags
    key = "/".join([f"{table}-{sample}" if sample else table, *flags.values(), str(seed)])
    folder = place / key.replace("/", "_")
    folder.mkdir(parents=True)
    if sample:
        header, *rows = gzip.decompress((data / table / FILES[table]).read_bytes()).splitlines()
        kept = b"\n".join([header, *pd.Series(rows).sample(sample, random_state=0)])
        data = folder
        (data / table).mkdir()
        (data / table / FILES[table]).write_bytes(gzip.compress(kept))
    result = run_request(write_request(table, data, folder), folder, seed, **flags)
    harness.save("releases", key, result)
    return result


def run_request(
    request: Path, folder: Path, seed: int = 0, keep_work: bool = False, **flags: str
) -> dict[str, Any]:
    site, out = harness.trial_site(folder, seed), folder / "run"
    words = [word for name, value in flags.items() for word in (f"--{name}", value)]
    words += ["--site", site, "--out", out, "--seed", seed, "--log", folder / "log.jsonl"]
    words += ["--keep-work"] * keep_work
    ran = harness.timed(GATEKEEPER, "run", request, "--json", *words)
    if ran.exit_code not in (0, 3):
        return {"status": "error", "error": json.loads(ran.output)["error"]}
    record = harness.record_of(out)
    for role in record.policy.signoff if record.file else ():
        harness.timed(GATEKEEPER, "approve", out, "--role", role, "--site", site, "--json")
    return {
        "status": record.decision.status,
        "verifies": harness.verifies(out / ("release" if record.file else "audit"), site),
        "seconds": ran.seconds,
        "peak_gb": ran.peak_gb,
        "ranking": record.ranking.method,
        "audited": sum(candidate.stage == "audited" for candidate in record.candidates),
        "obstacles": record.decision.obstacles,
        "patients_needed": record.decision.patients_needed,
        "released": _released(record),
        "tested": in_process.summary(record),
        "candidates": {c.name: _summary(record, c) for c in record.candidates},
    }


def _released(record: Record) -> dict[str, Any] | None:
    if not (name := record.decision.selected) or not record.usefulness:
        return None
    task = record.usefulness.task[0]
    return {
        "name": name,
        "real_task": round(task.real, 4),
        "task_gap": round(task.real - task.synthetic, 4),
        "detection": round(record.usefulness.detection_auc or 0, 4),
        "member": _figures(record.candidate(name))["member"],
        "strongest_member": next(
            round(f.value or 0, 4)
            for f in record.candidate(name).findings
            if f.rule == "membership"
        ),
    }


def _figures(candidate: Candidate) -> dict[str, float | None]:
    parts = {finding.rule: finding.parts for finding in candidate.findings}
    values = {measurement.metric: measurement.value for measurement in candidate.measurements}
    figures = {
        "task": parts.get("lift_kept", {}).get("synthetic_auc"),
        "detection": values.get("propensity_xgboost"),
        "member": parts.get("membership", {}).get("rarity"),
        "fit": candidate.seconds.get("fit"),
    }
    return {name: value and round(value, 4) for name, value in figures.items()}


def _summary(record: Record, candidate: Candidate) -> str:
    """One line a candidate: its verdict, then task, detection and member AUC, and seconds."""
    verdict = record.decision.assessments[candidate.name].verdict
    return " ".join(map(str, [verdict, *_figures(candidate).values()]))


def markdown() -> str:
    stored = json.loads((harness.RESULTS / "releases.json").read_text())["results"]
    tables: dict[str, list[dict[str, str]]] = {}
    for key, result in stored.items():
        table, *flags, _ = key.split("/")
        if flags == list(USUAL.values()) and table in _COMPARED:
            tables.setdefault(table, []).append(result["candidates"])

    def cell(runs: list[dict[str, str]], model: str) -> str:
        figures = zip(*(map(float, run[model].split()[1:]) for run in runs), strict=True)
        task, detection, member, _ = map(median, figures)
        return f"{task:.3f} / {detection:.2f} / {member:.2f}"

    rows = [["Model", *tables], ["---"] * (len(tables) + 1)]
    models = [name for name, entry in CATALOGUE.items() if entry.by_default]
    rows += [[f"`{m}`", *(cell(runs, m) for runs in tables.values())] for m in models]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


if __name__ == "__main__":
    main()
