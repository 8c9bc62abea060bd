"""Writing the chosen candidate's files, and the last check on their bytes."""

from dataclasses import dataclass

from gatekeeper.cohort.codebook import WrittenTable, build_codebook
from gatekeeper.cohort.linked.storing import HISTORIES, load_histories
from gatekeeper.cohort.linked.writing import ReleasedTable, released_tables
from gatekeeper.core.codebook import Codebook
from gatekeeper.core.errors import GatekeeperError
from gatekeeper.core.measurement import Finding
from gatekeeper.core.record import Candidate, ReleasedFile
from gatekeeper.core.request import Request
from gatekeeper.evaluation.attacks.written_files import WrittenFile, check_written
from gatekeeper.evaluation.attempt import Miss, attempt
from gatekeeper.execution.workspace import Workspace
from gatekeeper.files import sha256_of
from gatekeeper.formats.dialect import Dialect
from gatekeeper.formats.private_spelling import as_declared
from gatekeeper.formats.store import read_table
from gatekeeper.formats.write import csv_dialect, write_release
from gatekeeper.pipeline.run_inputs import RunInputs


@dataclass(frozen=True)
class Approved:
    files: tuple[ReleasedFile, ...]
    codebook: Codebook


def write_and_check(
    inputs: RunInputs, work: Workspace, candidate: Candidate, audited_digest: str | None
) -> Approved | Finding:
    """Files that fail, or cannot be checked, are deleted, and the finding says why."""
    if sha256_of(work.candidate(candidate.name)) != audited_digest:
        raise GatekeeperError(
            f"The rows of {candidate.name} were changed after their audit.",
            "Run the same command again.",
        )
    files, entries, tables = zip(
        *_write(inputs, work, candidate.name, candidate.budget is not None), strict=True
    )
    finding = _check(inputs, list(files))
    if finding.upper == 0:
        return Approved(entries, build_codebook(tables, inputs.request.output))
    for file in files:
        file.path.unlink()
    return finding


def _write(
    inputs: RunInputs, work: Workspace, name: str, private: bool
) -> list[tuple[WrittenFile, ReleasedFile, WrittenTable]]:
    table, train = inputs.cohort_split.table, inputs.cohort_split.train
    rows = read_table(work.candidate(name), table.schema)
    if train.histories:
        made = load_histories(rows[HISTORIES].iloc[0], train.histories.tables, work.folder)
        parts = released_tables(table, made, train.histories, inputs.cohort_split.identifiers)
    else:
        parts = [ReleasedTable("synthetic", rows, table.schema, table, train.rows, train.patients)]
    return [_write_table(part, inputs.request, work, private) for part in parts]


def _write_table(
    part: ReleasedTable, request: Request, work: Workspace, private: bool
) -> tuple[WrittenFile, ReleasedFile, WrittenTable]:
    output, rows, schema, dialect = request.output, part.rows, part.schema, part.source.dialect
    if private:
        rows, schema, dialect = as_declared(rows, schema, request.data)
    path = write_release(rows, schema, output, dialect, work.folder, part.stem)
    path.chmod(0o600)
    described = WrittenTable(
        path, schema, dialect, part.source, part.primary_key, part.foreign_keys
    )
    dialect = csv_dialect(output, dialect) if output.format == "csv" else Dialect()
    entry = ReleasedFile(
        name=path.name, sha256=sha256_of(path), rows=len(rows), columns=len(rows.columns)
    )
    file = WrittenFile(path, dialect, schema, part.real, part.real_patients, part.patients)
    return file, entry, described


def _check(inputs: RunInputs, files: list[WrittenFile]) -> Finding:
    cell = inputs.policy.privacy.smallest_cell.limit
    found = attempt(lambda: check_written(files, inputs.cohort_split.identifiers, cell))
    if isinstance(found, Miss):
        return Finding(rule="rare_values", status="failed", reason=found.reason)
    return found
