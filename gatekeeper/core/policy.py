"""A policy: the limits that a release must meet, and what is preferred among those that do."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, create_model, model_validator

from gatekeeper.core.errors import Problem
from gatekeeper.core.frozen import Frozen
from gatekeeper.core.rules import RULES, Kind, Rule

SignoffRole = Literal["dpo", "controller"]
Share = Annotated[float, Field(ge=0, le=1)]


class Limit(Frozen):
    limit: float = Field(ge=0)
    source: str = Field(min_length=1)


class CellSize(Frozen):
    limit: int = Field(ge=2)
    source: str = Field(min_length=1)


class _Limits(Frozen):
    """One field a rule, which `_with_rules` adds."""

    if TYPE_CHECKING:

        def __getattr__(self, rule: str) -> Limit: ...


class PrivacyLimits(_Limits):
    smallest_cell: CellSize


class UsefulnessFloors(_Limits):
    pass


def _with_rules(limits: type[_Limits], kind: Kind) -> Any:
    fields: dict[str, Any] = {
        rule.name: (Limit, ...) if rule.default_limit is None else (Limit | None, None)
        for rule in RULES
        if rule.kind == kind and rule.unit != "count"
    }
    return create_model(limits.__name__, __base__=limits, **fields)


if not TYPE_CHECKING:
    PrivacyLimits = _with_rules(PrivacyLimits, "privacy")
    UsefulnessFloors = _with_rules(UsefulnessFloors, "usefulness")


class DifferentialPrivacy(Frozen):
    epsilons: tuple[Annotated[float, Field(gt=0)], ...] = Field(min_length=1)
    delta: float = Field(gt=0, le=1e-3)
    rows_per_patient: int = Field(default=1, ge=1)
    required: bool = False
    compare_with_others: bool = False  # with `required`: train the other models too, as yardsticks
    source: str = Field(min_length=1)


class Weights(Frozen):
    fidelity: Share
    utility: Share
    privacy: Share

    @model_validator(mode="after")
    def _add_up(self) -> Self:
        if abs(self.fidelity + self.utility + self.privacy - 1) > 1e-6:
            raise ValueError("the three weights must add up to 1")
        return self


class TrustThresholds(Frozen):
    """When the first principal component may stand in for the full metric suite."""

    variance: Share = 0.4
    agreement: Share = 0.7
    stability: Share = 0.7


class Priorities(Frozen):
    prefer: Literal["usefulness", "privacy"]
    weights: Weights
    trust: TrustThresholds = TrustThresholds()
    beyond_noise: bool = False  # stored policies hold it; it has no effect


class Caps(Frozen):
    """What one cohort may be put through, counted in the site's ledger. None is no cap."""

    releases: int | None = Field(default=None, ge=1)
    attempts: int | None = Field(default=None, ge=1)
    epsilon: float | None = Field(default=None, gt=0)


class ReuseLimits(Frozen):
    """When an approved file may go out again, or be extended."""

    most_changed: Share = 0.25  # of its patients, whose records have changed since
    after_opt_out: bool = False


class Policy(Frozen):
    version: Literal[1] = 1
    name: str = Field(min_length=1)
    audience: Literal["public", "controlled"]
    description: str
    privacy: PrivacyLimits
    usefulness: UsefulnessFloors
    differential_privacy: DifferentialPrivacy
    ranking: Priorities
    refits: int = Field(default=4, ge=0, le=24)  # the privacy ladder's budget for one run
    # The share of the patients that the planted leak copies. A gate that misses it passes nothing.
    control_share: float = Field(default=0.1, ge=0.001, le=0.1)
    caps: Caps = Caps()
    reuse: ReuseLimits = ReuseLimits()
    signoff: tuple[SignoffRole, ...] = ()
    valid_days: int = Field(default=365, ge=1, le=36500)

    def limit_of(self, rule: Rule) -> Limit:
        if rule.unit == "count":
            return Limit(limit=0, source=self.privacy.smallest_cell.source)
        stated = getattr(getattr(self, rule.kind), rule.name)
        return stated or Limit(limit=rule.default_limit or 0, source="gatekeeper’s default")

    def problems(self) -> list[Problem]:
        """Apart from validation, so that a record that holds such a policy still opens."""
        return [
            Problem(
                cause=f"The policy's limit `{rule.kind}.{rule.name}` is {limit:g}, which would "
                "make that rule meaningless.",
                fix="Give a number from {:g} to {:g}. A share of 60% is 0.6.".format(
                    *rule.meaningful
                ),
            )
            for rule in RULES
            if not rule.meaningful[0] <= (limit := self.limit_of(rule).limit) <= rule.meaningful[1]
        ]
