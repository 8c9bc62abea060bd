"""All that can be known before training, with every problem reported at once."""

import ctypes.util
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from gatekeeper.cohort.linked.reading import load_patients
from gatekeeper.cohort.table import Table
from gatekeeper.core.decision import reached_caps
from gatekeeper.core.errors import InputError, Problem
from gatekeeper.core.frozen import Frozen
from gatekeeper.core.policy import Policy
from gatekeeper.core.power import FOLDS, patients_needed, rounds_needed
from gatekeeper.core.request import Request
from gatekeeper.core.rules import MORE_ROWS, Circumstances
from gatekeeper.drafting.column_outlook import column_warnings
from gatekeeper.execution.cluster import require_tls_off_loopback
from gatekeeper.execution.options import Options
from gatekeeper.formats.documents import load_request
from gatekeeper.formats.write import require_room
from gatekeeper.pipeline import linked_checks
from gatekeeper.pipeline.analysis_checks import analysis_problems, analysis_warnings
from gatekeeper.pipeline.policies import load_policy
from gatekeeper.pipeline.recipes import expected_seconds, first_heat, first_recipes, shared_alpha
from gatekeeper.release import publish
from gatekeeper.report import branding
from gatekeeper.site.expiry import signing_warnings
from gatekeeper.site.folder import Site, open_site
from gatekeeper.site.readiness import key_problems
from gatekeeper.synthesis.recipe import Recipe


@dataclass(frozen=True)
class Checked:
    request: Request
    policy: Policy
    table: Table
    recipes: list[Recipe]
    site: Site | None


class Outlook(Frozen):
    """What `check` says of a request that has no problems."""

    policy: str
    rows: int
    patients: int
    columns: int
    candidates: int
    expected_seconds: int
    cohort_large_enough: bool
    patients_needed: int
    warnings: tuple[Problem, ...]


def check(request: Path | str, site: Path | str | None, options: Options | None = None) -> Outlook:
    """Raises InputError with every problem that would stop a run."""
    options = options or Options()
    checked = gather(Path(request), Path(site) if site else None, options)
    table, policy = checked.table, checked.policy
    rows, columns = table.rows.shape
    patients = len(set(table.patient_keys))
    alpha = shared_alpha(checked.recipes, policy)
    unrehearsed = patients_needed(policy, alpha, rehearsed=False)
    needed = patients_needed(policy, alpha)
    enough = patients >= needed
    refits = 2 + FOLDS * rounds_needed(patients, policy, alpha) * (patients < 4 * unrehearsed)
    warnings = [*table.warnings, *analysis_warnings(table, policy, checked.recipes)]
    warnings += column_warnings(table, checked.request, policy.privacy.smallest_cell.limit)
    warnings += linked_checks.warnings(table, checked.request, policy.privacy.smallest_cell.limit)
    if not enough:
        warnings.append(
            Problem(
                cause=f"With {patients:,} patients the tests are not precise enough "
                f"for the policy {policy.name}, so a run may well be inconclusive.",
                fix=f"About {needed:,} patients are needed.",
            )
        )
    asked = checked.request.output.rows
    if asked and MORE_ROWS.fits(Circumstances(rows_per_real_row=asked / (rows * 4 // 5 or 1))):
        warnings.append(
            Problem(
                cause=f"`output.rows` asks for {asked:,} rows of a table that has {rows:,}. So "
                "small a file may be refused as not useful.",
                fix="Raise `output.rows`, or leave it out.",
            )
        )
    unmarked = sum(not rule.public for rule in checked.request.rules)
    if unmarked and (
        policy.differential_privacy.required or all(r.budget for r in checked.recipes)
    ):
        warnings.append(
            Problem(
                cause=f"Clinical rules not marked as public: {unmarked}. They cannot be applied to "
                "a differentially private file, so its rows may break them.",
                fix="Add `public: true` to each rule that is known without the data.",
            )
        )
    if checked.site:
        warnings += signing_warnings(checked.site, policy)
    if checked.site is None:
        warnings.append(
            Problem(cause="The keys and the ledger were not checked.", fix="Pass --site DIR.")
        )
    elif reached_caps(policy, publish.history(checked.site, table.source)):
        warnings.append(
            Problem(
                cause=f"Some of these patients have reached a cap of the policy {policy.name}, so "
                "a run will be refused.",
                fix="`gatekeeper ledger list` shows the earlier runs.",
            )
        )
    parts = table.linked.read.values() if table.linked else [table]
    return Outlook(
        policy=policy.name,
        rows=sum(len(part.rows) for part in parts),
        patients=patients,
        columns=sum(len(part.schema.columns) for part in parts),
        candidates=len(checked.recipes),
        expected_seconds=round(
            _run_seconds(checked.recipes, rows * 4 // 5, columns, refits, options)
            + linked_checks.extra_seconds(table, len(checked.recipes), refits, options)
        ),
        cohort_large_enough=enough,
        patients_needed=needed,
        warnings=tuple(warnings),
    )


def gather(request_file: Path, site_folder: Path | None, options: Options) -> Checked:
    problems: list[Problem] = []
    request = policy = table = recipes = site = None
    with _noting(problems):
        request = load_request(request_file)
    with _noting(problems):
        if name := options.policy or (request and request.policy):
            policy = load_policy(name)
            recipes = first_recipes(policy, options, request.output.rows if request else None)
            if request and request.is_linked:
                recipes = linked_checks.without_guarantee(recipes, policy)
    with _noting(problems):
        table = request and load_patients(request)
        if request and table:
            rows = request.output.rows or len(table.rows) * 4 // 5
            require_room(request.output, round(rows * linked_checks.most_rows_a_patient(table)))
    if table and policy:
        problems += analysis_problems(table, policy)
    with _noting(problems):
        site = open_site(site_folder) if site_folder else None
    if site:
        problems += branding.problems(branding.Branding(site.logo, site.templates))
        problems += key_problems(site, policy.signoff) if policy else []
    with _noting(problems):
        _require_machine(options)
    InputError.raise_if_any(problems)
    assert request and policy and table and recipes
    return Checked(request, policy, table, recipes, site)


@contextmanager
def _noting(problems: list[Problem]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        problems += error.problems


def _require_machine(options: Options) -> None:
    if not ctypes.util.find_library("pango-1.0"):
        raise InputError(
            "Pango, which the PDF report needs, is not installed.",
            "On Debian or Ubuntu, run: sudo apt-get install libpango-1.0-0 libpangoft2-1.0-0",
        )
    if options.scheduler:
        require_tls_off_loopback(options.scheduler)
    elif options.device == "cuda":
        import torch

        if not torch.cuda.is_available():
            raise InputError(
                "--device cuda was asked for, but PyTorch finds no GPU.",
                "Leave the option out, or install a CUDA build of PyTorch.",
            )


def _run_seconds(
    recipes: list[Recipe], rows: int, columns: int, refits: int, options: Options
) -> float:
    """Rough: training, screening, a few audits, the winner's refits, start-up and the report."""
    screening = 1.5 + rows * columns / 80_000
    audits = len(recipes) if options.ranking == "full" else min(4, len(recipes) + 1)
    training = [expected_seconds(first_heat(r, recipes, options), rows, columns) for r in recipes]
    total = (
        sum(training)
        + screening * (len(recipes) + 3 * audits)
        + refits * (median(training) + screening / 2)
    )
    return 20 + max(total / options.worker_count(), *training)
