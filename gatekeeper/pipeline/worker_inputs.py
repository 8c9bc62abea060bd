"""The real rows as workers get them: written to `work/` by the run, and read back from there."""

import hashlib
import io
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from gatekeeper.cohort.cohort import Cohort, Layout, joined
from gatekeeper.cohort.linked.storing import HISTORIES, load_histories, store_histories
from gatekeeper.cohort.summaries import summarised, with_summaries
from gatekeeper.core.frozen import Frozen
from gatekeeper.core.request import Effort, Request
from gatekeeper.core.schema import Schema
from gatekeeper.execution.tasks import RECEIVED
from gatekeeper.execution.workspace import Workspace
from gatekeeper.files import sha256_of, write_atomically
from gatekeeper.formats.frames import with_columns
from gatekeeper.formats.store import read_table, write_table
from gatekeeper.pipeline.cohort_split import CohortSplit
from gatekeeper.synthesis.synthesise import TrainingSet


class _Stored(Frozen):
    table_schema: Schema
    smallest_cell: int
    identifiers: tuple[str, ...]
    request: Request
    # Of linked data, whose schema ends in the summaries of a patient's history:
    tables: tuple[Layout, ...] = ()
    effort: Effort = "standard"


def write_worker_inputs(
    work: Workspace,
    cohort_split: CohortSplit,
    request: Request,
    smallest_cell: int,
    effort: Effort = "standard",
    received: pd.DataFrame | Cohort | None = None,
) -> str:
    """Returns a digest of all that a candidate or a measurement depends on."""
    table, histories = cohort_split.table, cohort_split.train.histories
    schema = with_summaries(histories, smallest_cell) if histories else table.schema

    def flat(rows: pd.DataFrame | Cohort) -> pd.DataFrame:
        if isinstance(rows, Cohort):
            return summarised(rows, schema).assign(
                **{HISTORIES: store_histories(rows, work.folder)}
            )
        return rows

    if received is not None:
        (work.folder / RECEIVED).touch(mode=0o600)
        write_table(flat(received), schema, work.folder / RECEIVED)
    digest = hashlib.sha256()
    for name, side in (("train", cohort_split.train), ("holdout", cohort_split.holdout)):
        path = work.folder / f"{name}.parquet"
        rows = flat(side.histories if side.histories and len(side.rows) else side.rows)
        rows = with_columns(rows, {table.patient_id: side.keys}) if table.patient_id else rows
        path.touch(mode=0o600)
        write_table(rows, schema, path)
        digest.update(sha256_of(path).encode() + side.patients.tobytes())
    arrays = io.BytesIO()
    np.savez(arrays, train=cohort_split.train.patients, holdout=cohort_split.holdout.patients)
    write_atomically(work.folder / "patients.npz", arrays.getvalue())
    stored = _Stored(
        table_schema=schema,
        smallest_cell=smallest_cell,
        identifiers=tuple(sorted(cohort_split.identifiers)),
        request=request,
        tables=histories.tables if histories else (),
        effort=effort if histories else "standard",  # a flat table's digest does not depend on it
    )
    write_atomically(work.folder / "inputs.json", stored.model_dump_json().encode())
    digest.update(stored.model_dump_json(exclude={"request"}).encode())
    digest.update(request.model_dump_json(include={"rules"}).encode())
    return digest.hexdigest()


@dataclass(frozen=True)
class WorkerInputs:
    """Each part is read on first use, so that fitting a model never loads the holdout."""

    folder: Path
    digest: str

    @cached_property
    def stored(self) -> _Stored:
        return _Stored.model_validate_json((self.folder / "inputs.json").read_bytes())

    @property
    def schema(self) -> Schema:
        return self.stored.table_schema

    @cached_property
    def training(self) -> TrainingSet:
        return TrainingSet(
            request=self.stored.request,
            schema=self.schema,
            smallest_cell=self.stored.smallest_cell,
            rows=self.read(self.folder / "train.parquet"),
            patients=self.patients("train"),
            cohort_histories=self.cohort_histories,
            effort=self.stored.effort,
        )

    @cached_property
    def cohort_histories(self) -> Cohort | None:
        """Both sides, by patient number."""
        sides = (self.histories(self.folder / f"{side}.parquet") for side in ("train", "holdout"))
        return joined(parts) if (parts := [side for side in sides if side]) else None

    def histories(self, path: Path) -> Cohort | None:
        """Those that the file's rows summarise, if the data is linked."""
        if not self.stored.tables:
            return None
        rows = read_table(path, self.schema)
        if rows.empty:
            return None
        return load_histories(rows[HISTORIES].iloc[0], self.stored.tables, self.folder)

    def patients(self, side: str) -> np.ndarray:
        with np.load(self.folder / "patients.npz", allow_pickle=False) as arrays:
            return arrays[side]

    def read(self, path: Path) -> pd.DataFrame:
        return read_table(path, self.schema)[self.schema.names]
