"""Writing the chosen candidate's files, and giving it up if their bytes fail the last check."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from gatekeeper.attacks.written_files import WrittenFile, check_written
from gatekeeper.core.codebook import Codebook
from gatekeeper.core.errors import GatekeeperError
from gatekeeper.core.measurement import Finding
from gatekeeper.core.record import Candidate, Decision, ReleasedFile
from gatekeeper.core.request import Request
from gatekeeper.data.codebook import WrittenTable, build_codebook
from gatekeeper.data.dialect import Dialect
from gatekeeper.data.linked.storing import HISTORIES, load_histories
from gatekeeper.data.linked.writing import ReleasedTable, released_tables
from gatekeeper.data.private_spelling import as_declared
from gatekeeper.data.store import read_table
from gatekeeper.data.write import csv_dialect, write_release
from gatekeeper.execution.workspace import Workspace
from gatekeeper.files import sha256_of
from gatekeeper.measuring.attempt import Miss, attempt
from gatekeeper.pipeline.run_inputs import RunInputs


@dataclass(frozen=True)
class Approval:
    """The decision as it stands after the last check, with the files if one was approved."""

    candidates: list[Candidate]
    decision: Decision
    files: tuple[ReleasedFile, ...] = ()
    codebook: Codebook | None = None


def decide_and_write(
    inputs: RunInputs,
    work: Workspace,
    candidates: Sequence[Candidate],
    decide: Callable[[Sequence[Candidate]], Decision],
    audited_digest: Callable[[str], str | None],
) -> Approval:
    """A file that fails, or cannot be checked, is deleted, and the next candidate has its turn."""
    standing = list(candidates)
    while name := (decision := decide(standing)).selected:
        if sha256_of(work.candidate(name)) != audited_digest(name):
            raise GatekeeperError(
                f"The rows of {name} were changed after their audit.", "Run the same command again."
            )
        written = _write(inputs, work, name, any(c.budget for c in standing if c.name == name))
        finding = _check(inputs, [file for file, _, _ in written])
        if finding.upper == 0:
            codebook = build_codebook([table for _, _, table in written], inputs.request.output)
            return Approval(standing, decision, tuple(entry for _, entry, _ in written), codebook)
        for file, _, _ in written:
            file.path.unlink()
        standing = [_overruled(c, finding) if c.name == name else c for c in standing]
    return Approval(standing, decision)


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
    return WrittenFile(path, dialect, schema, part.real, part.real_patients), entry, described


def _check(inputs: RunInputs, files: list[WrittenFile]) -> Finding:
    cell = inputs.policy.privacy.smallest_cell.limit
    found = attempt(lambda: check_written(files, inputs.cohort_split.identifiers, cell))
    if isinstance(found, Miss):
        return Finding(rule="rare_values", status="failed", reason=found.reason)
    return found


def _overruled(candidate: Candidate, finding: Finding) -> Candidate:
    findings = tuple(finding if f.rule == finding.rule else f for f in candidate.findings)
    return candidate.model_copy(update={"findings": findings})
