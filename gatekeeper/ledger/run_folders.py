"""What an entry of an earlier gatekeeper lacks, from its run's record if that is still there."""

from pathlib import Path

from gatekeeper.core.pooling import auc_of_figures
from gatekeeper.core.record import Record
from gatekeeper.ledger.entries import FileFacts, Run


def file_facts(record: Record) -> FileFacts | None:
    if not record.file or not record.decision.selected:
        return None
    selected = record.candidate(record.decision.selected)
    if record.reuse and record.basis == "reissue":  # only its report's real estimates are new
        figures = auc_of_figures(record.reuse.figures, record.reuse.members)
        return FileFacts(rows=record.file.rows, model=selected.model, membership_upper=figures)
    # The signed bound would not do: it is pooled with earlier files, or from a weaker attack.
    upper = selected.rehearsal.alone_upper if selected.rehearsal else None
    return FileFacts(rows=record.file.rows, model=selected.model, membership_upper=upper)


def file_of(run: Run) -> FileFacts | None:
    record = None if run.facts.file else _record(run)
    return file_facts(record) if record else run.facts.file


def columns_of(run: Run) -> tuple[str | None, tuple[str, ...] | None]:
    """Its patient id and all its columns. Two Nones if they are unknown."""
    record = _record(run)
    if record is None or record.request is None:
        return None, None
    return record.request.patient_id, tuple(record.request.columns)


def _record(run: Run) -> Record | None:
    folder = Path(run.facts.folder)
    for place in (folder, folder / "earlier" / run.run_id):
        try:
            record = Record.model_validate_json((place / "audit" / "record.json").read_bytes())
        except (OSError, ValueError):
            continue
        digest = record.file.sha256 if record.file else None
        if (record.run_id, digest) == (run.run_id, run.facts.file_sha256):
            return record
    return None
