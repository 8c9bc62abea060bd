"""The real rows as workers get them: written to `work/` by the run, and read back from there."""

import hashlib
import io
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from gatekeeper.core.frozen import Frozen
from gatekeeper.core.request import Request
from gatekeeper.core.schema import Schema
from gatekeeper.data.store import read_table, write_table
from gatekeeper.execution.workspace import Workspace
from gatekeeper.files import sha256_of, write_atomically
from gatekeeper.pipeline.cohort_split import CohortSplit
from gatekeeper.pipeline.synthesis import TrainingSet


class _Stored(Frozen):
    table_schema: Schema
    smallest_cell: int
    identifiers: tuple[str, ...]
    request: Request


def write_worker_inputs(
    work: Workspace, cohort_split: CohortSplit, request: Request, smallest_cell: int
) -> str:
    """Returns a digest of all that a candidate or a measurement depends on."""
    table = cohort_split.table
    digest = hashlib.sha256()
    for name, side in (("train", cohort_split.train), ("holdout", cohort_split.holdout)):
        path = work.folder / f"{name}.parquet"
        rows = side.rows.assign(**{table.patient_id: side.keys}) if table.patient_id else side.rows
        path.touch(mode=0o600)
        write_table(rows, table.schema, path)
        digest.update(sha256_of(path).encode() + side.patients.tobytes())
    arrays = io.BytesIO()
    np.savez(arrays, train=cohort_split.train.patients, holdout=cohort_split.holdout.patients)
    write_atomically(work.folder / "patients.npz", arrays.getvalue())
    stored = _Stored(
        table_schema=table.schema,
        smallest_cell=smallest_cell,
        identifiers=tuple(sorted(cohort_split.identifiers)),
        request=request,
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
        )

    def patients(self, side: str) -> np.ndarray:
        with np.load(self.folder / "patients.npz", allow_pickle=False) as arrays:
            return arrays[side]

    def read(self, path: Path) -> pd.DataFrame:
        return read_table(path, self.schema)[self.schema.names]
