"""The earlier files about a run's patients, handed to the attacker of a new one."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pandas as pd

from gatekeeper.cohort.cohort import Cohort, Layout
from gatekeeper.cohort.storing import read_cohort, write_cohort
from gatekeeper.core.errors import InputError
from gatekeeper.core.frozen import Frozen
from gatekeeper.core.measurement import Finding
from gatekeeper.core.record import History
from gatekeeper.execution.workspace import Workspace
from gatekeeper.pipeline.inputs import Inputs
from gatekeeper.pipeline.reuse.earlier_file import rows_in_common
from gatekeeper.pipeline.steps import OnCandidate
from gatekeeper.release import copies

_MOST_FILES = 4


class StoredFile(Frozen):
    """An earlier file in `work/`, in the columns that it has in common with this run."""

    name: str
    layout: Layout
    digest: str
    patients: str  # a bit for each member and then non-member: whether it stands for them


class AttackTogether(OnCandidate[Finding]):
    files: tuple[StoredFile, ...]

    def run(self) -> Finding:
        from gatekeeper.evaluation.attacks.together import Earlier, together

        files, count = [], len(self.trial.split.held_out)
        for file in self.files:
            cohort = read_cohort(self.context.folder / file.name, (file.layout,), file.digest)
            flags = np.unpackbits(np.frombuffer(bytes.fromhex(file.patients), np.uint8))
            files.append(Earlier(cohort.schema, cohort.records, flags[:count].astype(bool)))
        return together(self.trial, files)


def store_earlier_files(inputs: Inputs, history: History, work: Workspace) -> Iterator[StoredFile]:
    """Write the latest of those that the site has. The pooled bound covers the others too."""
    known = inputs.known
    runs = [known.runs[r.run_id] for r in history.releases if r.basis != "reissue"]
    inside = {part for run in runs for part in run.parts[:-1]}
    keys = np.concatenate([inputs.members.keys, inputs.non_members.keys])
    places = pd.Index(known.members.keys).get_indexer(pd.Index(keys))
    for run in [run for run in runs if run.run_id not in inside][-_MOST_FILES:]:
        cohort: Cohort | None = None
        with suppress(InputError):
            columns = known.overlaps[run.run_id].columns
            cohort = rows_in_common(copies.find(inputs.site, run), inputs, columns)
        if cohort:
            name, flags = f"earlier-{run.run_id}.parquet", known.read_by(run.parts)[places]
            yield StoredFile(
                name=name,
                layout=cohort.tables[0],
                digest=write_cohort(cohort, work.folder / name),
                patients=np.packbits(flags & (places >= 0)).tobytes().hex(),
            )
