"""How one candidate is made."""

from typing import Literal

from gatekeeper.core.frozen import Frozen
from gatekeeper.core.record import PrivacyBudget
from gatekeeper.core.request import Effort


class Recipe(Frozen):
    name: str
    model: str
    title: str
    in_study: bool = False
    received: str | None = None  # for an outside file: its digest
    notes: tuple[str, ...] = ()
    effort: Effort = "standard"
    regularisation: int = 0
    budget: PrivacyBudget | None = None
    # On linked data a private model adds its noise, but no ε holds for the histories.
    unclaimed_budget: PrivacyBudget | None = None
    rows: int | None = None
    rows_asked: int | None = None  # set where `rows` was lowered to leak less
    figures: int = 0  # real means and associations that its rows are chosen to meet
    device: Literal["cpu", "cuda"] = "cpu"
