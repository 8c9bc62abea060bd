"""The main job and the audit of an outside file, from a request to a published run folder."""

from dataclasses import dataclass, replace
from pathlib import Path

from gatekeeper.core.errors import InputError
from gatekeeper.core.record import Record
from gatekeeper.execution.options import Options
from gatekeeper.execution.workspace import Workspace, read_if_whole
from gatekeeper.files import lock, sha256_of, write_atomically
from gatekeeper.pipeline import repeats
from gatekeeper.pipeline.events import Event, Listener, ignore
from gatekeeper.pipeline.run_inputs import RunInputs, inputs_to_audit, inputs_to_generate
from gatekeeper.pipeline.stages import build_record
from gatekeeper.release import publish


@dataclass(frozen=True)
class Run:
    """A finished run. A refusal is one too: it has a report and no file."""

    folder: Path
    status: publish.State
    record: Record
    unchanged: bool = False  # the same inputs had been run before, so nothing was done

    @property
    def report(self) -> Path:
        """The signed dossier."""
        return self.folder / "audit" / "report.pdf"

    @property
    def file(self) -> Path | None:
        """The approved file, once it has been released."""
        released = self.status == "released" and self.record.file
        return self.folder / "release" / released.name if released else None


def run(
    request: Path | str,
    out: Path | str,
    site: Path | str,
    options: Options | None = None,
    listener: Listener = ignore,
) -> Run:
    """Train, attack and rank candidates, and publish the decision in `out`. Resumes if it can."""
    listener(Event("read", "Reading the request and its data"))
    inputs = inputs_to_generate(Path(request), Path(site), options or Options())
    return conclude(inputs, Path(out), listener)


def audit(
    request: Path | str,
    synthetic: Path | str,
    holdout: Path | str | None,
    out: Path | str,
    site: Path | str,
    options: Options | None = None,
    listener: Listener = ignore,
) -> Run:
    """Judge a file that was made elsewhere from the request's data."""
    listener(Event("read", "Reading the request, its data and the file"))
    held = Path(holdout) if holdout else None
    inputs = inputs_to_audit(Path(request), Path(synthetic), held, Path(site), options or Options())
    return conclude(inputs, Path(out), listener)


def conclude(inputs: RunInputs, folder: Path, listener: Listener) -> Run:
    for warning in inputs.cohort_split.table.warnings:
        listener(Event("read", str(warning), level="warning"))
    folder.mkdir(parents=True, exist_ok=True)
    work, digest = Workspace.of(folder), inputs.digest()
    with lock(folder):
        status, record = publish.state(folder), publish.read_record(folder)
        if (
            status
            and status != "rejected"
            and record
            and repeats.still_stands(record, digest, inputs.site, inputs.options)
        ):
            result = Run(folder, status, record, unchanged=True)
        elif status in (None, "refused"):  # a new attempt moves a refusal's dossier aside
            work.create()
            record = _decided_record(work, digest) or _decide(inputs, work, listener)
            _publish(inputs, folder, record, listener)
            result = Run(folder, record.decision.status, record)
        else:
            what = "a run that was rejected" if status == "rejected" else "an approved file"
            raise InputError(
                f"{folder} already holds {what}, which is never overwritten.",
                "Name a new folder with --out.",
            )
        if not inputs.options.keep_work:
            work.remove()
    return result


def _decide(inputs: RunInputs, work: Workspace, listener: Listener) -> Record:
    record = build_record(inputs, work, listener)
    # From here on a resumed run publishes this very record, which the ledger may already know.
    write_atomically(work.record, record.model_dump_json().encode())
    return record


def _decided_record(work: Workspace, digest: str) -> Record | None:
    record = read_if_whole(work.record, Record)
    if record is None or record.inputs != digest:
        return None
    files = {work.folder / file.name: file.sha256 for file in record.data_files}
    return record if all(p.is_file() and sha256_of(p) == d for p, d in files.items()) else None


def _publish(inputs: RunInputs, folder: Path, record: Record, listener: Listener) -> None:
    work = Workspace.of(folder)
    file = work.folder / record.file.name if record.file else None
    sides, members = inputs.cohort_split, inputs.cohort_split.table.source
    if sides.split_by != "supplied":
        members = replace(members, held_out=frozenset(sides.holdout.keys))
    digest = repeats.ledger_digest(record, inputs.digest(), inputs.options)
    listener(Event("report", "Writing and sealing the report", 0, 1))
    try:
        publish.publish(folder, record, file, inputs.site, members, digest)
    except InputError:
        work.record.unlink()  # the site has changed under it, so the next attempt decides anew
        raise
    work.record.unlink()
    listener(Event("report", "Report sealed", 1, 1))
