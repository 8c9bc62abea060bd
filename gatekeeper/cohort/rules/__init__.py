"""Clinical rules on a table: checking them, repairing rows that break them, and wording them."""

from gatekeeper.cohort.rules.checking import violations
from gatekeeper.cohort.rules.repair import enforce
from gatekeeper.cohort.rules.wording import describe, problems

__all__ = ["describe", "enforce", "problems", "violations"]
