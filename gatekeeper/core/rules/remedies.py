"""What to try after a refusal, beyond a rule's own advice. Each is offered only where it fits."""

from collections.abc import Callable
from dataclasses import dataclass

from gatekeeper.core.rules.words import _


@dataclass(frozen=True)
class Circumstances:
    """What is so of a refused file, as far as it bears on advice. The defaults promise nothing."""

    can_train_longer: bool = False
    can_refit: bool = False
    has_epsilon: bool = False
    can_coarsen: bool = False  # a column behind the finding has more than two values
    rows_per_real_row: float = 1


@dataclass(frozen=True)
class Remedy:
    sentence: str
    fits: Callable[[Circumstances], bool]


TRAIN_LONGER = Remedy(_("Run at a higher effort."), lambda so: so.can_train_longer)
REFIT = Remedy(_("Allow more refits in the policy."), lambda so: so.can_refit)
LOWER_EPSILON = Remedy(_("Lower ε."), lambda so: so.has_epsilon)
RAISE_EPSILON = Remedy(_("Raise ε, if the policy allows it."), lambda so: so.has_epsilon)
COARSEN = Remedy(
    _("Coarsen exact values: ages into bands, dates into months, codes into groups."),
    lambda so: so.can_coarsen,
)
FEWER_ROWS = Remedy(_("Release fewer rows."), lambda so: so.rows_per_real_row > 1.5)
MORE_ROWS = Remedy(
    _("The file has too few rows to be useful. Ask for about as many as the real table has."),
    lambda so: so.rows_per_real_row < 0.25,
)
