"""What visits and linked tables change before a run: guarantees, warnings, size and time."""

from collections.abc import Iterator

from gatekeeper.cohort.linked.limits import in_bounds
from gatekeeper.cohort.linked.tables import about
from gatekeeper.cohort.table import Table
from gatekeeper.core.errors import InputError, Problem
from gatekeeper.core.policy import Policy
from gatekeeper.core.request import MAIN_TABLE, Request
from gatekeeper.execution.options import Options
from gatekeeper.formats.reading.cells import counted
from gatekeeper.synthesis.recipe import Recipe

# For each cell of the linked tables: to fit the event model, and to draw and screen one candidate.
_FIT_SECONDS = {"quick": 2e-5, "standard": 1e-4, "full": 3e-4}
_DRAW_SECONDS = 3e-5


def without_guarantee(recipes: list[Recipe], policy: Policy) -> list[Recipe]:
    """The event model adds no noise. So a private model still competes, but claims no ε."""
    if policy.differential_privacy.required:
        raise InputError(
            f"The policy {policy.name} requires differential privacy, which is not supported for "
            "visits or linked tables: no ε would cover a patient's history.",
            "Choose another policy, or remove `time` and `tables` from the request.",
        )
    return [r.model_copy(update={"budget": None, "unclaimed_budget": r.budget}) for r in recipes]


def warnings(table: Table, request: Request, smallest_cell: int) -> Iterator[Problem]:
    if table.linked is None:
        return
    histories = table.linked.histories
    for part in histories.tables:
        problems = []
        if (histories.counts(part.name) > 0).sum() * 4 // 5 < 2 * smallest_cell:
            problems.append(
                Problem(
                    cause="So few patients have such rows that none may be released."
                    if part.name == part.file
                    else "So few patients have rows with an empty link that none may be released.",
                    fix="Add patients, or do without them.",
                )
            )
        if strays := int((~in_bounds(histories, part)).sum()):
            problems.append(
                Problem(
                    cause=f"In {counted(strays, 'row')}, `{part.time}` lies outside the bounds "
                    f"{', '.join(f'`{name}`' for name in (*part.after, *part.until))}. No released "
                    "row will.",
                    fix="If such rows are right, take the column out of `after` or `until`.",
                )
            )
        yield from (about(part.file, problem) for problem in problems)
    if histories.table(MAIN_TABLE).repeats and (request.target or request.analyses):
        outcomes = set(table.schema.outcomes) - set(histories.table(MAIN_TABLE).constant)
        if outcomes:
            yield Problem(
                cause=f"`{min(outcomes)}` changes from visit to visit. The target and the "
                "analyses are judged on each patient's first row.",
                fix="To have another visit's value judged, export it as a column of its own.",
            )


def most_rows_a_patient(table: Table) -> float:
    """In the longest table, on average."""
    parts = table.linked.read.values() if table.linked else [table]
    return max(len(part.rows) for part in parts) / len(table.rows)


def extra_seconds(table: Table, candidates: int, refits: int, options: Options) -> float:
    """Rough: each worker fits the event model once, and each refit does so again."""
    if table.linked is None:
        return 0
    cells = sum(rows.size for rows in table.linked.histories.rows.values()) * 4 / 5
    fit, draw = 3 + cells * _FIT_SECONDS[options.effort], 2 + cells * _DRAW_SECONDS
    return fit + (refits * fit + (candidates + refits) * draw) / options.worker_count()
