"""What a patient's summary row cannot show: the single rows of linked tables, and runs of them."""

from collections.abc import Callable, Iterator
from functools import partial

from gatekeeper.attacks import views
from gatekeeper.attacks.copies import copies
from gatekeeper.attacks.rare_values import finding_of, rare_values
from gatekeeper.core.measurement import Finding
from gatekeeper.data.linked.limits import longest
from gatekeeper.measuring.attempt import Miss, attempt
from gatekeeper.measuring.comparison import Comparison
from gatekeeper.measuring.linked import by_table, training_histories

# In a narrower table, such as day, test and result, every row is one that many patients have.
_TELLING_WIDTH = 5


def with_linked_rows(
    findings: tuple[Finding, ...], comparison: Comparison, *, thorough: bool
) -> tuple[Finding, ...]:
    """For each rule the worst finding, of the summary rows or of any table."""
    if comparison.real_data.histories is None:
        return findings
    worst = {finding.rule: finding for finding in findings}
    for rule, measure in _checks(comparison, thorough):
        found = attempt(measure)
        if isinstance(found, Miss):
            found = Finding(rule=rule, status="failed", reason=found.reason)
        worst[rule] = max(worst[rule], found, key=_severity)
    return tuple(worst.values())


def _checks(comparison: Comparison, thorough: bool) -> Iterator[tuple[str, Callable[[], Finding]]]:
    yield "rare_values", partial(_long_histories, comparison)
    for name, table in comparison.cached(by_table).items():
        yield "rare_values", partial(_in_table, name, rare_values, table)
        if thorough and len(table.real_data.schema.columns) >= _TELLING_WIDTH:
            yield "copies", partial(_in_table, name, _copied_rows, table)


def _long_histories(comparison: Comparison) -> Finding:
    """A number of rows that only a few patients reach points at them, like any lone extreme."""
    made, real_data = comparison.histories, comparison.real_data
    assert made
    most = longest(real_data.cached(training_histories), real_data.smallest_cell)
    return finding_of(
        {f"{name}: rows": int((made.counts(name) > most[name]).sum()) for name in most}
    )


def _copied_rows(table: Comparison) -> Finding:
    return copies(table.cached(views.released))


def _in_table(name: str, measure: Callable[[Comparison], Finding], table: Comparison) -> Finding:
    found = table.cached(measure)
    drivers = tuple(f"{name}.{column}" for column in found.drivers)
    return found.model_copy(update={"drivers": drivers, "parts": {}})


def _severity(finding: Finding) -> float:
    """A rule that could not be measured never passes, and only a proven leak says more."""
    return (finding.lower or 0) if finding.status == "measured" else 1e-12
