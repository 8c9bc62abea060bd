"""Writing the chosen candidate's files, and the last check on their bytes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gatekeeper.cohort.cohort import Cohort
from gatekeeper.cohort.linked.writing import ReleasedTable, released_tables
from gatekeeper.cohort.omop.release import as_cdm
from gatekeeper.cohort.storing import read_cohort
from gatekeeper.core.codebook import Codebook
from gatekeeper.core.measurement import Finding
from gatekeeper.core.record import Candidate, ReleasedFile
from gatekeeper.core.request import Request
from gatekeeper.evaluation.attacks.written_files import WrittenFile, check_written
from gatekeeper.evaluation.attempt import Miss, attempt
from gatekeeper.execution.workspace import Workspace
from gatekeeper.files import sha256_of
from gatekeeper.formats.codebook import WrittenTable, build_codebook
from gatekeeper.formats.dialect import Dialect
from gatekeeper.formats.private_spelling import as_declared
from gatekeeper.formats.write import csv_dialect, write_release
from gatekeeper.pipeline.inputs import Inputs


@dataclass(frozen=True)
class Approved:
    files: tuple[ReleasedFile, ...]
    codebook: Codebook


def write_and_check(
    inputs: Inputs, work: Workspace, candidate: Candidate, rows: Path, audited_digest: str
) -> Approved | Finding:
    """Write the audited rows. Files that fail, or cannot be checked, are deleted."""
    members, private = inputs.members, candidate.budget is not None
    made = read_cohort(rows, members.cohort.tables, audited_digest)
    files, entries, tables = write_files(inputs, work, made, private)
    finding = _check(inputs, files)
    if finding.upper == 0:
        return Approved(entries, build_codebook(tables, inputs.request.output))
    for file in files:
        file.path.unlink()
    return finding


def write_files(
    inputs: Inputs, work: Workspace, made: Cohort, private: bool
) -> tuple[tuple[WrittenFile, ...], tuple[ReleasedFile, ...], tuple[WrittenTable, ...]]:
    """Return the files as the last check, the record and the codebook each describe them."""
    parts = released_tables(made, inputs.members, inputs.identifiers)
    if omop := inputs.request.omop:
        parts = as_cdm(parts, omop, inputs.members.vocabulary, inputs.identifiers)
    files, entries, tables = zip(
        *(_write_table(part, inputs.request, work, private) for part in parts), strict=True
    )
    return files, entries, tables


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
        name=path.name, sha256=sha256_of(path), rows=len(rows), columns=len(schema.written_names)
    )
    file = WrittenFile(path, dialect, schema, part.real, part.real_patients, part.patients)
    return file, entry, described


def _check(inputs: Inputs, files: Sequence[WrittenFile]) -> Finding:
    if inputs.released:
        earlier = released_tables(inputs.released, inputs.members, inputs.identifiers)
        files = [replace(f, released=part.rows) for f, part in zip(files, earlier, strict=True)]
    cell = inputs.smallest_cell
    found = attempt(lambda: check_written(files, inputs.identifiers, cell))
    if isinstance(found, Miss):
        return Finding(rule="rare_values", status="failed", reason=found.reason)
    return found
