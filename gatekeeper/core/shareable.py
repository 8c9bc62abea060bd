"""The cut of a record that may leave the hospital."""

from gatekeeper.core.record import Record


def cut(record: Record) -> Record:
    selected = record.decision.selected
    assessments = {k: v for k, v in record.decision.assessments.items() if k == selected}
    return record.model_copy(
        update={
            "edition": "shareable",
            "request": None,
            "candidates": tuple(c for c in record.candidates if c.name == selected),
            "decision": record.decision.model_copy(update={"assessments": assessments}),
        }
    )
