"""The record of a run, put together from what its stages found."""

import secrets
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from importlib import metadata
from platform import python_version

from gatekeeper import __version__
from gatekeeper.core.record import Ranking, Record, Terms
from gatekeeper.core.shareable import about
from gatekeeper.data.analyses.guidance import with_guidance
from gatekeeper.execution.tasks import Result
from gatekeeper.pipeline.last_check import Approval
from gatekeeper.pipeline.plan import Plan
from gatekeeper.pipeline.public_facts import with_public_facts
from gatekeeper.pipeline.run_inputs import RunInputs

_LIBRARIES = (
    "adversarial-robustness-toolbox anonymeter autogluon.tabular copulas ctgan lifelines lightgbm "
    "mbi numpy opacus opendp pandas pyhanko scikit-learn sdmetrics sdv statsmodels torch "
    "weasyprint xgboost-cpu"
)


@dataclass(frozen=True)
class Evidence:
    """What a run measured beside the candidates themselves."""

    ranking: Ranking
    control: Result  # of the planted leak
    baseline: Result  # of real rows, scored as if synthetic


def assemble_record(
    inputs: RunInputs,
    plan: Plan,
    evidence: Evidence,
    approval: Approval,
    shown: str | None,
    charts: Result,
    seconds: float,
) -> Record:
    request, policy = inputs.request, inputs.policy
    private = any(c.budget for c in approval.candidates if c.name == shown)
    codebook = approval.codebook
    if codebook:
        results = charts.usefulness.analyses if charts.usefulness else ()
        cell = policy.privacy.smallest_cell.limit
        patients = None if private else about(plan.cohort.train_patients, cell)
        codebook = with_guidance(codebook, results, approval.files[0].rows, patients)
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
        candidates_tried=len(approval.candidates),
        alpha=plan.alpha,
        baseline=evidence.baseline.measurements,
        control=evidence.control.control,
        candidates=tuple(approval.candidates),
        ranking=evidence.ranking,
        decision=approval.decision,
        usefulness=charts.usefulness,
        usefulness_of=shown if charts.usefulness else None,
        file=approval.files[0] if approval.files else None,
        files=approval.files,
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
