"""The records of fully ranked runs, as one table of scores."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import ValidationError

from gatekeeper.core.errors import InputError, Problem
from gatekeeper.core.record import Record

ORIGINAL = "original"


class TooFew(Exception):
    """An analysis needs more runs than it was given. The message says what it needs."""


@dataclass(frozen=True)
class Runs:
    records: list[Record]
    datasets: list[str]  # one a record; runs on the same table share a name
    # Indexed by dataset, run and model, with one column a metric. NaN is "not applicable".
    scores: pd.DataFrame
    families: pd.Series  # by metric
    left_out: list[str]

    @property
    def first_runs(self) -> list[int]:
        """One run a table, as in the study. The further ones show what a new seed changes."""
        return [self.datasets.index(name) for name in dict.fromkeys(self.datasets)]

    def of_runs(self, runs: Sequence[int]) -> pd.DataFrame:
        return self.scores[self.scores.index.isin(runs, level="run")].droplevel("run")

    def median(self, scores: pd.DataFrame, *families: str) -> pd.Series:
        return scores[self.families.index[self.families.isin(families)]].median(axis=1)


def load_runs(folders: Sequence[Path]) -> Runs:
    found = [_record(folder) for folder in folders]
    InputError.raise_if_any(item for item in found if isinstance(item, Problem))
    records = list({r.run_id: r for r in found if isinstance(r, Record)}.values())
    if len(records) < 2:
        raise InputError("A study needs at least two runs.", "Name more run folders.")
    datasets = _dataset_names(records)
    families: dict[str, str] = {}
    rows, left_out = {}, []
    for run, (record, dataset) in enumerate(zip(records, datasets, strict=True)):
        measured = {c.name: c.measurements for c in record.candidates if not c.is_refit}
        for model, measurements in (measured | {ORIGINAL: record.baseline}).items():
            if not measurements or any(m.status == "failed" for m in measurements):
                left_out.append(f"{model} on {dataset}: it, or one of its metrics, failed.")
                continue
            rows[dataset, run, model] = {m.metric: m.score for m in measurements}
            families |= {m.metric: m.family for m in measurements}
    index = pd.MultiIndex.from_tuples(list(rows), names=["dataset", "run", "model"])
    scores = pd.DataFrame(list(rows.values()), index=index, dtype=np.float64)
    scores = scores.dropna(axis=1, how="all")
    return Runs(records, datasets, scores, pd.Series(families)[scores.columns], left_out)


def models_only(scores: pd.DataFrame) -> pd.DataFrame:
    return scores.drop(ORIGINAL, level="model", errors="ignore")


def _record(folder: Path) -> Record | Problem:
    try:
        record = Record.model_validate_json((folder / "audit" / "record.json").read_bytes())
    except (OSError, ValidationError):
        return Problem(
            cause=f"{folder} has no readable audit/record.json.",
            fix="Name folders that were given to `gatekeeper run` as --out.",
        )
    if record.ranking.cause != "requested":
        return Problem(
            cause=f"The run in {folder} did not measure every metric on every candidate.",
            fix="Run it again, into a new folder, with --ranking full.",
        )
    return record


def _dataset_names(records: Sequence[Record]) -> list[str]:
    """After the data file, in characters that are plain text in a plot and in a spreadsheet."""
    names: dict[tuple[str | None, str | None], str] = {}
    for record in records:
        path = record.request.data.path if record.request else None
        stem = re.sub(r"\W+", "_", Path(path or "query").name.split(".")[0]) or "table"
        name = stem if stem not in names.values() else f"{stem}_{len(names) + 1}"
        names.setdefault((record.cohort.fingerprint, record.cohort.target), name)
    return [names[record.cohort.fingerprint, record.cohort.target] for record in records]
