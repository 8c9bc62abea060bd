"""Clinical rules on a table: checking them, repairing rows that break them, and wording them."""

from gatekeeper.data.rules.checking import violations
from gatekeeper.data.rules.repair import enforce
from gatekeeper.data.rules.wording import describe, problems

__all__ = ["describe", "enforce", "problems", "violations"]
