"""What `check` can say of a request before any training."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Literal

from gatekeeper.analyses.declaring import analysis_warnings
from gatekeeper.cohort.cohort import Cohort
from gatekeeper.cohort.linked.rules import breach
from gatekeeper.cohort.linked.tables import about
from gatekeeper.core.decision import reached_caps
from gatekeeper.core.errors import Problem
from gatekeeper.core.frozen import Frozen
from gatekeeper.core.policy import Policy
from gatekeeper.core.pooling import bound_so_far, is_crowded
from gatekeeper.core.power import FOLDS, patients_needed, rounds_needed
from gatekeeper.core.record import History, Obstacle
from gatekeeper.core.reuse import Basis
from gatekeeper.core.rules import MORE_ROWS, Circumstances
from gatekeeper.core.schema import RELEASED_ROLES
from gatekeeper.drafting.column_outlook import column_warnings
from gatekeeper.execution.options import Options
from gatekeeper.formats.reading.cells import counted
from gatekeeper.pipeline.inputs import Checked, gather, split
from gatekeeper.pipeline.recipes import expected_seconds, first_round, shared_alpha
from gatekeeper.pipeline.reuse.choice import NewFile, Reusing, choose
from gatekeeper.site.readiness import signing_warnings

# For each cell of the history tables: to fit the event model, and to draw and screen one candidate.
_FIT_SECONDS = {"quick": 2e-5, "standard": 1e-4, "full": 3e-4}
_DRAW_SECONDS = 3e-5
_REISSUE_SECONDS = 10


class Outlook(Frozen):
    """What `check` says of a request that has no problems."""

    status: Literal["ok", "deferred"]
    basis: Basis
    builds_on: str | None
    newcomers: int | None  # beyond the patients of that run's file
    policy: str
    rows: int
    patients: int
    columns: int
    candidates: int
    expected_seconds: int
    cohort_large_enough: bool
    patients_needed: int  # in all; for a deferred run, how many more
    history: History  # of these patients, in the site's ledger
    obstacles: tuple[Obstacle, ...]  # for which a refusal is to be expected
    warnings: tuple[Problem, ...]


def check(request: Path | str, site: Path | str | None, options: Options | None = None) -> Outlook:
    """Say what a run would do. Raises InputError with every problem that would stop it."""
    options = options or Options()
    checked = gather(Path(request), Path(site) if site else None, options)
    extract, policy, cohort = checked.extract, checked.policy, checked.extract.cohort
    alpha, cell = shared_alpha(checked.recipes, policy), policy.privacy.smallest_cell.limit
    patients, needed = cohort.patient_count, patients_needed(policy, alpha)
    records = replace(extract.main, rows=cohort.records, patient_keys=cohort.record_patients)
    inputs = split(checked, options) if checked.site else None
    chosen = choose(inputs) if inputs else NewFile()
    read = chosen.newcomers if isinstance(chosen, Reusing) else None
    account = inputs.known.history(read) if inputs else History()
    obstacles = list(reached_caps(policy, account))
    if is_crowded(account, policy.privacy.membership.limit) and "earlier_releases" not in obstacles:
        obstacles.append("earlier_releases")
    trained = checked if read is None else replace(checked, extract=extract.of(read))
    return Outlook(
        status="ok" if chosen.patients_needed is None else "deferred",
        basis=chosen.basis,
        builds_on=chosen.builds_on,
        newcomers=None if read is None else int(read.sum()),
        policy=policy.name,
        rows=sum(len(table.rows) for table in extract.tables.values()),
        patients=patients,
        columns=sum(
            column.role in RELEASED_ROLES
            for table in extract.tables.values()
            for column in table.treatments
        ),
        candidates=len(checked.recipes),
        expected_seconds=round(_run_seconds(trained, alpha, options))
        if len(trained.extract.keys)
        else _REISSUE_SECONDS,
        cohort_large_enough=patients >= needed,
        patients_needed=needed if chosen.patients_needed is None else chosen.patients_needed,
        history=inputs.known.history() if inputs else account,
        obstacles=tuple(obstacles),
        warnings=(
            *extract.warnings,
            *analysis_warnings(cohort, cell, all(recipe.budget for recipe in checked.recipes)),
            *column_warnings(records, checked.request, cell),
            *_history_warnings(cohort, cell),
            *_request_warnings(checked, needed),
            *_site_warnings(checked),
            *_ledger_warnings(account, policy, chosen),
        ),
    )


def _history_warnings(cohort: Cohort, smallest_cell: int) -> Iterator[Problem]:
    for table in cohort.history_tables:
        if (cohort.counts(table.name) > 0).sum() * 4 // 5 < 2 * smallest_cell:
            rows = "such rows" if table.name == table.file else "rows with an empty link"
            cause = f"So few patients have {rows} that none may be released."
            yield about(table.file, Problem(cause=cause, fix="Add patients, or do without them."))
        for rule in table.history_rules:
            if strays := int(breach(cohort, table, rule).rows.sum()):
                names = ", ".join(f"`{name}`" for name in rule.form.names) or "the table"
                problem = Problem(
                    cause=f"The history rule `{rule.kind}` on {names} is broken in "
                    f"{counted(strays, 'row')}. No released row will break it.",
                    fix="If such rows are right, take the rule out of the request.",
                )
                yield about(table.file, problem)
        if (target := table.table_schema.target) and target not in table.constant:
            yield Problem(
                cause=f"`{target}` changes from visit to visit. As the target, it is judged on "
                "each patient's first row.",
                fix="To have another visit's value judged, export it as a column of its own.",
            )


def _request_warnings(checked: Checked, needed: int) -> Iterator[Problem]:
    policy, cohort = checked.policy, checked.extract.cohort
    if cohort.patient_count < needed:
        yield Problem(
            cause=f"With {cohort.patient_count:,} patients the tests are not precise enough "
            f"for the policy {policy.name}, so a run may well be inconclusive.",
            fix=f"About {needed:,} patients are needed.",
        )
    asked, rows = checked.request.output.rows, len(cohort.record_patients)
    if asked and MORE_ROWS.fits(Circumstances(rows_per_real_row=asked / (rows * 4 // 5 or 1))):
        yield Problem(
            cause=f"`output.rows` asks for {asked:,} rows of a table that has {rows:,}. So "
            "small a file may be refused as not useful.",
            fix="Raise `output.rows`, or leave it out.",
        )
    private = policy.differential_privacy.required or all(r.budget for r in checked.recipes)
    if private and (unmarked := sum(not rule.public for rule in checked.request.rules)):
        yield Problem(
            cause=f"Clinical rules not marked as public: {unmarked}. They cannot be applied to "
            "a differentially private file, so its rows may break them.",
            fix="Add `public: true` to each rule that is known without the data.",
        )


def _site_warnings(checked: Checked) -> Iterator[Problem]:
    site, policy = checked.site, checked.policy
    if site is None:
        yield Problem(cause="The keys and the ledger were not checked.", fix="Pass --site DIR.")
        return
    yield from signing_warnings(site, policy)


def _ledger_warnings(
    history: History, policy: Policy, chosen: NewFile | Reusing
) -> Iterator[Problem]:
    """`history` is that of the patients whose records the run would read."""
    limit = policy.privacy.membership.limit
    if isinstance(chosen, NewFile) and chosen.why:
        yield Problem(cause=chosen.why, fix="A new file is judged together with the earlier ones.")
    if history.unknown:
        yield Problem(
            cause=f"Of {counted(history.unknown, 'earlier file')}, the ledger cannot tell whether "
            "these patients were in them. The report will say so.",
            fix="Export a lasting patient number with the role `identifier`. It is never released.",
        )
    if is_crowded(history, limit):
        yield Problem(
            cause="Earlier releases of these patients have taken the bound on membership to "
            f"{bound_so_far(history):.3f}, and the policy {policy.name} allows {limit:g}. So a new "
            "file will probably be refused, or have fewer rows.",
            fix="Ask for the patients and columns of an approved file, without --fresh. "
            "`gatekeeper ledger list` shows the releases.",
        )
    if set(reached_caps(policy, history)) - {"earlier_releases"}:
        yield Problem(
            cause=f"Some of these patients have reached a cap of the policy {policy.name}, so "
            "a run will be refused.",
            fix="`gatekeeper ledger list` shows the earlier runs.",
        )


def _run_seconds(checked: Checked, alpha: float, options: Options) -> float:
    """Rough: training, screening, a few audits, the winner's refits, start-up and the report."""
    cohort, recipes, policy = checked.extract.cohort, checked.recipes, checked.policy
    patients, columns = cohort.patient_count, len(cohort.schema.columns)
    rows = len(cohort.record_patients) * 4 // 5
    rehearsed = patients < 4 * patients_needed(policy, alpha, rehearsed=False)
    refits = 2 + FOLDS * rounds_needed(patients, policy, alpha) * rehearsed
    cells = sum(cohort.rows[table.name].size for table in cohort.history_tables) * 4 / 5
    event_model = len(cohort.history_tables) + cells * _FIT_SECONDS[options.effort]
    screening = 1.5 + rows * columns / 80_000
    audits = len(recipes) if options.ranking == "full" else min(4, len(recipes) + 1)
    first = [first_round(recipe, recipes, options, cohort) for recipe in recipes]
    training = [expected_seconds(recipe, rows, columns) for recipe in first]
    total = (
        sum(training)
        + screening * (len(recipes) + 3 * audits)
        + refits * (median(training) + screening / 2 + event_model)
        + (len(recipes) + refits) * cells * _DRAW_SECONDS
    )
    return 20 + event_model + max(total / options.worker_count(), *training)
