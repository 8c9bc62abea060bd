"""The real patients as workers get them: written to `work/` by the run, and read back."""

import hashlib
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from gatekeeper.cohort.cohort import Cohort, Layout, joined
from gatekeeper.cohort.storing import read_cohort, write_cohort
from gatekeeper.cohort.summaries import with_summaries
from gatekeeper.core.frozen import Frozen
from gatekeeper.core.request import Effort
from gatekeeper.core.schema import Schema
from gatekeeper.evaluation.trial import Split
from gatekeeper.execution.workspace import Workspace
from gatekeeper.files import write_atomically
from gatekeeper.pipeline.inputs import Inputs
from gatekeeper.synthesis.synthesise import TrainingSet


class _Contents(Frozen):
    tables: tuple[Layout, ...]
    record_schema: Schema
    smallest_cell: int
    effort: Effort
    identifiers: tuple[str, ...]
    digests: dict[str, str]  # of train, holdout, an audit's received and an extension's released


def store_split(inputs: Inputs, work: Workspace) -> str:
    """Write the real patients, and return a digest of all that a step can read of them."""
    members, cell, digests = inputs.members, inputs.smallest_cell, {}
    for name, side in (("train", members), ("holdout", inputs.non_members)):
        ids = dict.fromkeys(filter(None, [inputs.request.patient_id]), side.keys)
        digests[name] = write_cohort(side.cohort, work.folder / f"{name}.parquet", ids)
    for name, synthetic in (("received", inputs.received), ("released", inputs.released)):
        if synthetic:
            digests[name] = write_cohort(synthetic, work.folder / f"{name}.parquet")
    contents = _Contents(
        tables=members.cohort.tables,
        record_schema=with_summaries(members.cohort, cell),
        smallest_cell=cell,
        effort=inputs.options.effort,
        identifiers=tuple(sorted(inputs.identifiers)),
        digests=digests,
    )
    written = contents.model_dump_json().encode()
    write_atomically(work.folder / "inputs.json", written)
    return hashlib.sha256(written).hexdigest()


@dataclass(frozen=True)
class StoredSplit:
    """Each part is read on first use, so that fitting a model never loads the holdout."""

    folder: Path
    digest: str

    @cached_property
    def contents(self) -> _Contents:
        return _Contents.model_validate_json((self.folder / "inputs.json").read_bytes())

    @cached_property
    def training(self) -> TrainingSet:
        return self.training_on(self._read("train"))

    @cached_property
    def received(self) -> Cohort | None:
        return self._read("received") if "received" in self.contents.digests else None

    @cached_property
    def released(self) -> Cohort | None:
        return self._read("released") if "released" in self.contents.digests else None

    def training_on(self, members: Cohort) -> TrainingSet:
        contents = self.contents
        return TrainingSet(members, contents.smallest_cell, contents.effort, self.released)

    def split(self, seed: int, alpha: float) -> Split:
        members, contents = self.training.cohort, self.contents
        cohort = joined([members, self._read("holdout")])
        return Split(
            cohort=cohort,
            held_out=np.arange(cohort.patient_count) >= members.patient_count,
            schema=contents.record_schema,
            smallest_cell=contents.smallest_cell,
            seed=seed,
            scratch=Workspace(self.folder).scratch,
            alpha=alpha,
            identifiers=frozenset(contents.identifiers),
            released=self.released,
        )

    def _read(self, name: str) -> Cohort:
        contents = self.contents
        return read_cohort(self.folder / f"{name}.parquet", contents.tables, contents.digests[name])


@lru_cache(maxsize=1)
def stored_split(folder: Path, digest: str) -> StoredSplit:
    """The same object for all steps of a run that meet in one worker."""
    return StoredSplit(folder, digest)
