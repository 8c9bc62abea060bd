"""The record of a run, put together from what its stages found."""

import secrets
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from importlib import metadata
from platform import python_version

from gatekeeper import __version__
from gatekeeper.analyses.guidance import with_guidance
from gatekeeper.core.record import Candidate, Decision, Ranking, Record, Terms
from gatekeeper.core.shareable import about
from gatekeeper.execution.tasks import Result
from gatekeeper.pipeline.last_check import Approved
from gatekeeper.pipeline.plan import Plan
from gatekeeper.pipeline.public_facts import with_public_facts
from gatekeeper.pipeline.run_inputs import RunInputs

_LIBRARIES = (
    "adversarial-robustness-toolbox anonymeter autogluon.tabular copulas ctgan lifelines lightgbm "
    "mbi numpy opacus opendp pandas pyhanko scikit-learn sdmetrics sdv statsmodels torch "
    "weasyprint xgboost-cpu"
)


@dataclass(frozen=True)
class Conclusion:
    candidates: list[Candidate]
    ranking: Ranking
    decision: Decision
    approved: Approved | None = None


@dataclass(frozen=True)
class Evidence:
    """What a run measured beside the candidates themselves."""

    control: Result  # of the planted leak
    baseline: Result  # of real rows, scored as if synthetic
    shown: str | None  # the candidate that the report is about
    charts: Result  # of that candidate


def assemble_record(
    inputs: RunInputs, plan: Plan, conclusion: Conclusion, evidence: Evidence, seconds: float
) -> Record:
    request, policy, charts = inputs.request, inputs.policy, evidence.charts
    private = any(c.budget for c in conclusion.candidates if c.name == evidence.shown)
    approved = conclusion.approved
    files, codebook = (approved.files, approved.codebook) if approved else ((), None)
    if codebook:
        results = charts.usefulness.analyses if charts.usefulness else ()
        cell = policy.privacy.smallest_cell.limit
        patients = (
            None if private or plan.cohort.tables else about(plan.cohort.train_patients, cell)
        )
        codebook = with_guidance(codebook, results, files[0].rows, patients)
    created = datetime.now(UTC).replace(microsecond=0)
    return Record(
        kind="audit" if inputs.recipes[0].received else "run",
        run_id=f"{created:%Y%m%d}-{secrets.token_hex(4)}",
        inputs=inputs.digest(),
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
        cohort=with_public_facts(plan.cohort, request) if private else plan.cohort,
        history=plan.history,
        candidates_tried=len(conclusion.candidates),
        alpha=plan.alpha,
        baseline=evidence.baseline.measurements,
        control=evidence.control.control,
        candidates=tuple(conclusion.candidates),
        ranking=conclusion.ranking,
        decision=conclusion.decision,
        usefulness=charts.usefulness,
        usefulness_of=evidence.shown if charts.usefulness else None,
        file=files[0] if files else None,
        files=files,
        codebook=codebook,
        seconds={
            "control": evidence.control.seconds,
            "baseline": evidence.baseline.seconds,
            "describe": charts.seconds,
            "total": round(seconds, 2),
        },
        versions={"gatekeeper": __version__, "python": python_version()}
        | {name: metadata.version(name) for name in _LIBRARIES.split()},
    )
