"""From one rule's findings on several rehearsals to one finding about the recipe."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from gatekeeper.core.measurement import Finding
from gatekeeper.core.power import SHARED_ERROR
from gatekeeper.evaluation.intervals import Statistic

# A rehearsal's findings are taken at this error rate, so that a bound is one standard error away.
ONE_ERROR = NormalDist().cdf(-1)


def mean_of(repeats: Sequence[Statistic]) -> Statistic:
    """A few repeats can agree by luck, so their spread is never taken below one's own error."""
    values = np.array([repeat.value for repeat in repeats])
    spread = max(values.std(ddof=1), np.sqrt(np.mean([repeat.error**2 for repeat in repeats])))
    return Statistic(float(values.mean()), float(SHARED_ERROR * spread / np.sqrt(len(values))))


def mean_of_parts(findings: Sequence[Finding], no_risk: float) -> dict[str, Statistic]:
    """Each attack's mean. Averaging the best attack of every rehearsal would add up their luck.

    No part counts for more than its finding, which leaves out what the rule does not judge. What a
    finding holds beyond its best part is added to all of them.
    """
    repeats: dict[str, list[Statistic]] = {}
    for finding in findings:
        assert finding.value is not None and finding.upper is not None
        beyond = max(finding.value - max(no_risk, *finding.parts.values()), 0)
        for name, part in finding.parts.items():
            value = min(part + beyond, finding.value)
            repeats.setdefault(name, []).append(Statistic(value, finding.upper - finding.value))
    return {name: mean_of(found) for name, found in repeats.items() if len(found) > 1}
