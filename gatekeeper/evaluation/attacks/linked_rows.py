"""What a patient's summary row cannot show: the single rows of history tables, and runs of them."""

from collections.abc import Callable, Iterator
from functools import partial

from gatekeeper.core.measurement import Finding
from gatekeeper.evaluation.attacks.copied_histories import copied_histories
from gatekeeper.evaluation.attacks.rare_values import finding_of, rare_values
from gatekeeper.evaluation.attempt import finding_or_miss
from gatekeeper.evaluation.trial import Trial


def with_linked_rows(findings: tuple[Finding, ...], trial: Trial) -> tuple[Finding, ...]:
    """For each rule the worst finding, of the summary rows or of any table."""
    worst = {finding.rule: finding for finding in findings}
    for rule, measure in _checks(trial):
        worst[rule] = max(worst[rule], finding_or_miss(rule, measure), key=_severity)
    return tuple(worst.values())


def _checks(trial: Trial) -> Iterator[tuple[str, Callable[[], Finding]]]:
    if trial.synthetic.history_tables:
        yield "copies", partial(trial.cached, copied_histories)
    for layout in trial.synthetic.history_tables:
        yield "rare_values", partial(_long_histories, trial, layout.name)
    for name, table in trial.tables.items():
        yield "rare_values", partial(_rare_in_table, name, table)


def _long_histories(trial: Trial, name: str) -> Finding:
    """A number of rows that only a few patients reach points at them, like any lone extreme."""
    most = trial.split.members.longest(name, trial.split.smallest_cell)
    return finding_of({f"{name}: rows": int((trial.synthetic.counts(name) > most).sum())})


def _rare_in_table(name: str, table: Trial) -> Finding:
    found = table.cached(rare_values)
    drivers = tuple(f"{name}.{column}" for column in found.drivers)
    return found.model_copy(update={"drivers": drivers, "parts": {}})


def _severity(finding: Finding) -> tuple[bool, float]:
    """A crash outranks every figure, which a policy might tolerate. A crash never passes."""
    return finding.status != "measured", finding.lower or 0
