"""What a patient's summary row cannot show: the single rows of linked tables, and runs of them."""

from collections.abc import Callable, Iterator
from functools import partial

from gatekeeper.cohort.linked.limits import longest
from gatekeeper.core.measurement import Finding
from gatekeeper.evaluation.attacks import views
from gatekeeper.evaluation.attacks.copies import copies
from gatekeeper.evaluation.attacks.rare_values import finding_of, rare_values
from gatekeeper.evaluation.attempt import Miss, attempt
from gatekeeper.evaluation.trial import Trial

# In a narrower table, such as day, test and result, every row is one that many patients have.
_TELLING_WIDTH = 5


def with_linked_rows(
    findings: tuple[Finding, ...], trial: Trial, *, thorough: bool
) -> tuple[Finding, ...]:
    """For each rule the worst finding, of the summary rows or of any table."""
    worst = {finding.rule: finding for finding in findings}
    for rule, measure in _checks(trial, thorough):
        found = attempt(measure)
        if isinstance(found, Miss):
            found = Finding(rule=rule, status="failed", reason=found.reason)
        worst[rule] = max(worst[rule], found, key=_severity)
    return tuple(worst.values())


def _checks(trial: Trial, thorough: bool) -> Iterator[tuple[str, Callable[[], Finding]]]:
    for layout in trial.synthetic.history_tables:
        yield "rare_values", partial(_long_histories, trial, layout.name)
    for name, table in trial.tables.items():
        yield "rare_values", partial(_in_table, name, rare_values, table)
        if thorough and len(table.split.schema.columns) >= _TELLING_WIDTH:
            yield "copies", partial(_in_table, name, _copied_rows, table)


def _long_histories(trial: Trial, name: str) -> Finding:
    """A number of rows that only a few patients reach points at them, like any lone extreme."""
    most = longest(trial.split.members, trial.split.smallest_cell)[name]
    return finding_of({f"{name}: rows": int((trial.synthetic.counts(name) > most).sum())})


def _copied_rows(table: Trial) -> Finding:
    return copies(table.cached(views.released))


def _in_table(name: str, measure: Callable[[Trial], Finding], table: Trial) -> Finding:
    found = table.cached(measure)
    drivers = tuple(f"{name}.{column}" for column in found.drivers)
    return found.model_copy(update={"drivers": drivers, "parts": {}})


def _severity(finding: Finding) -> float:
    """A rule that could not be measured never passes, and only a proven leak says more."""
    return (finding.lower or 0) if finding.status == "measured" else 1e-12
