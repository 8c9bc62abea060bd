"""The single rows of linked tables. Whole histories are attacked through their summary rows."""

from gatekeeper.attacks.findings import screen_rows
from gatekeeper.core.measurement import Finding
from gatekeeper.measuring.comparison import Comparison

# In a narrower table, such as day, test and result, every row is one that many patients have.
_TELLING_WIDTH = 5


def with_linked_rows(findings: tuple[Finding, ...], comparison: Comparison) -> tuple[Finding, ...]:
    """For each rule the worst finding, of the summaries or of any table's rows."""
    worst = {finding.rule: finding for finding in findings}
    for name, table in comparison.tables.items():
        wide = len(table.real_data.schema.columns) >= _TELLING_WIDTH
        for found in screen_rows(table, with_copies=wide):
            if _severity(found) > _severity(worst[found.rule]):
                worst[found.rule] = found.model_copy(
                    update={"drivers": tuple(f"{name}.{c}" for c in found.drivers), "parts": {}}
                )
    return tuple(worst.values())


def _severity(finding: Finding) -> float:
    """A rule that could not be measured never passes, and only a proven leak says more."""
    return (finding.lower or 0) if finding.status == "measured" else 1e-12
