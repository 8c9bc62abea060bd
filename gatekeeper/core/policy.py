"""A policy: the limits that a release must meet, and what is preferred among those that do."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from gatekeeper.core.frozen import Frozen

SignoffRole = Literal["dpo", "controller"]
Share = Annotated[float, Field(ge=0, le=1)]


class Limit(Frozen):
    limit: float = Field(ge=0)
    source: str = Field(min_length=1)


class CellSize(Frozen):
    limit: int = Field(ge=2)
    source: str = Field(min_length=1)


class PrivacyLimits(Frozen):
    membership: Limit
    top_ranked: Limit
    outliers: Limit
    copies: Limit
    singling_out: Limit
    linkability: Limit
    inference: Limit
    smallest_cell: CellSize


class UsefulnessFloors(Frozen):
    lift_kept: Limit
    column_shapes: Limit


class DifferentialPrivacy(Frozen):
    epsilons: tuple[Annotated[float, Field(gt=0)], ...] = Field(min_length=1)
    delta: float = Field(gt=0, le=1e-3)
    rows_per_patient: int = Field(default=1, ge=1)
    required: bool = False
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


class Caps(Frozen):
    """What one cohort may be put through, counted in the site's ledger. None is no cap."""

    releases: int | None = Field(default=None, ge=1)
    attempts: int | None = Field(default=None, ge=1)
    epsilon: float | None = Field(default=None, gt=0)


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
    caps: Caps = Caps()
    signoff: tuple[SignoffRole, ...] = ()
    valid_days: int = Field(default=365, ge=1, le=36500)
