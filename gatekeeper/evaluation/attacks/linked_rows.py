"""What a patient's summary row cannot show: the single rows of history tables, and runs of them."""

from collections.abc import Callable, Iterator
from functools import partial

from gatekeeper.cohort.cohort import PATIENT, with_released
from gatekeeper.core.measurement import Finding
from gatekeeper.evaluation.attacks.copied_histories import copied_histories
from gatekeeper.evaluation.attacks.rare_values import RealValues, finding_of
from gatekeeper.evaluation.attempt import finding_or_miss
from gatekeeper.evaluation.trial import Split, Trial


def with_linked_rows(findings: tuple[Finding, ...], trial: Trial) -> tuple[Finding, ...]:
    """For each rule the worst finding, of the summary rows or of any table."""
    worst = {finding.rule: finding for finding in findings}
    for rule, measure in _checks(trial):
        worst[rule] = max(worst[rule], finding_or_miss(rule, measure), key=_severity)
    return tuple(worst.values())


def _checks(trial: Trial) -> Iterator[tuple[str, Callable[[], Finding]]]:
    for layout in trial.synthetic.history_tables:
        # The search takes all tables at once, and runs once.
        yield "copies", partial(trial.cached, copied_histories)
        yield "rare_values", partial(_long_histories, trial, layout.name)
        if layout.own_schema.columns and len(trial.synthetic.rows[layout.name]):
            yield "rare_values", partial(_rare_in_table, trial, layout.name)


def _long_histories(trial: Trial, name: str) -> Finding:
    """A number of rows that only a few patients reach points at them, like any lone extreme."""
    split = trial.split
    most = with_released(split.members, split.released).longest(name, split.smallest_cell)
    return finding_of({f"{name}: rows": int((trial.synthetic.counts(name) > most).sum())})


def _rare_in_table(trial: Trial, name: str) -> Finding:
    rows = trial.synthetic.rows[name]
    found = trial.split.cached(_real_values)[name].shown_in(rows, rows[PATIENT].to_numpy())
    drivers = tuple(f"{name}.{column}" for column in found.drivers)
    return found.model_copy(update={"drivers": drivers, "parts": {}})


def _real_values(split: Split) -> dict[str, RealValues]:
    members, found = split.members, {}
    for table in members.history_tables:
        rows, schema = members.rows[table.name], table.own_schema
        wide = members.with_traits(rows, schema.names)
        released = split.released and split.released.rows[table.name]
        found[table.name] = RealValues(wide, rows[PATIENT].to_numpy(), schema, split, released)
    return found


def _severity(finding: Finding) -> tuple[bool, float]:
    """A crash outranks every figure, which a policy might tolerate. A crash never passes."""
    return finding.status != "measured", finding.lower or 0
