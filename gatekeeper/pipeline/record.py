"""The record of a run, put together from what its stages found."""

import secrets
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from importlib import metadata
from platform import python_version

from gatekeeper.cohort.rules import describe
from gatekeeper.core.clinical_rules import form_of
from gatekeeper.core.codebook import Codebook
from gatekeeper.core.guidance import Guidance, with_guidance
from gatekeeper.core.measurement import Measurement
from gatekeeper.core.record import (
    Candidate,
    CohortFacts,
    Control,
    Decision,
    PublicFacts,
    Ranking,
    Record,
    Terms,
)
from gatekeeper.core.request import Request
from gatekeeper.core.schema import RELEASED_ROLES
from gatekeeper.core.usefulness import Usefulness
from gatekeeper.core.version import __version__
from gatekeeper.pipeline.inputs import Inputs
from gatekeeper.pipeline.last_check import Approved
from gatekeeper.pipeline.plan import Plan

_LIBRARIES = (
    "adversarial-robustness-toolbox anonymeter autogluon.tabular copulas ctgan formulaic lightgbm "
    "numpy opacus opendp pandas pyhanko scikit-learn sdmetrics sdv torch "
    "weasyprint xgboost-cpu"
)


@dataclass(frozen=True)
class Conclusion:
    """What a run found."""

    candidates: list[Candidate]
    ranking: Ranking
    decision: Decision
    approved: Approved | None = None
    control: Control | None = None
    baseline: tuple[Measurement, ...] = ()  # of the members, scored as if synthetic
    shown: str | None = None  # the candidate that the report is about
    usefulness: Usefulness | None = None  # of that candidate
    seconds: dict[str, float] = field(default_factory=dict)

    @property
    def is_private(self) -> bool:
        return any(c.budget for c in self.candidates if c.name == self.shown)


def assemble_record(inputs: Inputs, plan: Plan, conclusion: Conclusion) -> Record:
    request, policy, usefulness = inputs.request, inputs.policy, conclusion.usefulness
    approved, private = conclusion.approved, conclusion.is_private
    files = approved.files if approved else ()
    created = datetime.now(UTC).replace(microsecond=0)
    return Record(
        kind="audit" if inputs.received else "run",
        run_id=f"{created:%Y%m%d}-{secrets.token_hex(4)}",
        inputs=inputs.digest,
        created=created,
        expires=(created + timedelta(days=policy.valid_days)).date(),
        language=request.language,
        hospital=inputs.site.hospital,
        trial=inputs.site.trial,
        terms=Terms(**request.model_dump(include=set(Terms.model_fields))),
        request=request,
        policy=policy,
        unasked=plan.rules.unasked,
        effort=inputs.options.effort,
        seed=inputs.options.seed,
        cohort=_with_public_facts(plan.cohort, request) if private else plan.cohort,
        history=plan.history,
        reuse=plan.reuse,
        candidates_tried=len(conclusion.candidates),
        alpha=plan.alpha,
        baseline=conclusion.baseline,
        control=conclusion.control,
        candidates=tuple(conclusion.candidates),
        ranking=conclusion.ranking,
        decision=conclusion.decision,
        usefulness=usefulness,
        usefulness_of=conclusion.shown if usefulness else None,
        file=files[0] if files else None,
        files=files,
        codebook=guided(approved, inputs, plan, conclusion) if approved else None,
        seconds=conclusion.seconds,
        versions={"gatekeeper": __version__, "python": python_version()}
        | {name: metadata.version(name) for name in _LIBRARIES.split()},
    )


def guided(approved: Approved, inputs: Inputs, plan: Plan, conclusion: Conclusion) -> Codebook:
    """Return the files' codebook with its advice on standard errors."""
    if conclusion.is_private:
        return with_guidance(approved.codebook, None)
    file = next(c for c in conclusion.candidates if c.name == conclusion.shown)
    facts = plan.cohort, plan.reuse, conclusion.usefulness, approved.codebook
    return with_guidance(approved.codebook, Guidance.of(file, *facts, inputs.smallest_cell))


def _with_public_facts(cohort: CohortFacts, request: Request) -> CohortFacts:
    """State what a private candidate took as known. It keeps only the rules marked public."""
    released = {name: c for name, c in request.columns.items() if c.role in RELEASED_ROLES}
    declared = {name: column.public for name, column in released.items()}
    confirmed = [rule for rule in request.rules if rule.public]
    facts = PublicFacts(
        labels=tuple(name for name, d in declared.items() if d.categories is not None),
        ranges=tuple(name for name, d in declared.items() if (d.low, d.high) != (None, None)),
        decimals=tuple(name for name, d in declared.items() if d.decimals is not None),
        kinds=tuple(name for name, column in released.items() if column.kind or column.forms),
        row_count=request.output.rows is not None,
        unconfirmed_rules=len(request.rules) - len(confirmed),
    )
    rules, forms = tuple(map(describe, confirmed)), tuple(map(form_of, confirmed))
    return cohort.model_copy(
        update={"public_facts": facts, "clinical_rules": rules, "rule_forms": forms}
    )
