"""What to try when a file missed a rule. The command line and the report say the same."""

from dataclasses import dataclass

from gatekeeper.core.gate import Outcome
from gatekeeper.core.measurement import Finding
from gatekeeper.core.record import Candidate, Record
from gatekeeper.core.rules import MORE_ROWS, REUSE, Circumstances, rule_named
from gatekeeper.core.schema import RELEASED_ROLES


@dataclass(frozen=True)
class Advice:
    remedies: tuple[str, ...]
    # If so, neither the rule's own advice nor a larger cohort would help.
    remedies_only: bool = False


def advice_on(outcome: Outcome, circumstances: Circumstances) -> Advice:
    if REUSE.fits(circumstances) and (outcome.rule == "membership" or outcome.kind == "usefulness"):
        return Advice((REUSE.sentence,), remedies_only=True)
    if outcome.kind == "usefulness" and MORE_ROWS.fits(circumstances):
        return Advice((MORE_ROWS.sentence,), remedies_only=True)
    remedies = rule_named(outcome.rule).remedies
    return Advice(tuple(remedy.sentence for remedy in remedies if remedy.fits(circumstances)))


def circumstances_of(
    record: Record, candidate: Candidate, finding: Finding | None
) -> Circumstances:
    trained = record.kind == "run"
    released = [column for column in record.cohort.columns if column.role in RELEASED_ROLES]
    drivers = [column for column in released if finding and column.name in finding.drivers]
    real_rows = max(record.cohort.train_rows, 1)
    return Circumstances(
        can_train_longer=trained and record.effort != "full",
        can_refit=trained and not candidate.budget,
        has_epsilon=bool(candidate.budget),
        can_coarsen=any(not (c.two_valued or c.type == "boolean") for c in drivers or released),
        rows_per_real_row=(candidate.rows or real_rows) / real_rows,
        earlier_releases="earlier_releases" in record.decision.obstacles,
    )
