"""Made-up but consistent records, for the tests of everything that reads one."""

import hashlib
import random
from datetime import UTC, datetime, timedelta

import yaml

from gatekeeper import shipped
from gatekeeper.core import record as r
from gatekeeper.core import usefulness as u
from gatekeeper.core.decision import decide
from gatekeeper.core.measurement import Finding, Measurement
from gatekeeper.core.policy import Policy
from gatekeeper.core.rules import rule_set
from gatekeeper.selection.ranking import by_first_component, with_scores

FILE = b"age,sex,fall\n71,F,0\n84,M,1\n"
SCREENING = {
    "column_shapes": "fidelity",
    "column_pair_trends": "fidelity",
    "propensity_xgboost": "fidelity",
    "macro_f1": "utility",
    "dcr_5th": "privacy",
    "dcr_mean": "privacy",
    "nndr_5th": "privacy",
}
HARMLESS = {
    "membership": (0.4861, 0.5112, 0.5363),
    "top_ranked": (0.31, 1.12, 4.27),
    "outliers": (0.22, 0.93, 5.11),
    "copies": (-0.002, 0.0, 0.002),
    "singling_out": (-0.031, 0.012, 0.0551),
    "linkability": (-0.011, 0.003, 0.0172),
    "inference": (-0.024, 0.021, 0.0663),
    "rare_values": (0, 0, 0),
    "lift_kept": (0.921, 0.973, 1.025),
    "column_shapes": (0.971, 0.982, 0.993),
    "estimates": (0.04, 0.04, 0.04),
}
LEAK = {"membership": (0.68, 0.71, 0.74), "copies": (0.08, 0.1, 0.12)}
CHEAP_RULES = ("membership", "copies", "rare_values", "lift_kept", "column_shapes", "estimates")


def shipped_policy(name):
    text = (shipped.folder("policies") / f"{name}.yaml").read_text()
    return Policy.model_validate(yaml.safe_load(text))


def findings(**changed):
    """Findings that pass both shipped policies, but for those given as (lower, value, upper)."""
    return tuple(
        Finding(
            rule=rule,
            lower=lower,
            value=value,
            upper=upper,
            patients=4000,
            drivers=("age", "creatinine") if rule in changed else (),
        )
        for rule, (lower, value, upper) in (HARMLESS | changed).items()
    )


def measurements(quality, noise=0.01, seed=0):
    """Scores on which privacy falls as `quality` rises."""
    draw = random.Random(f"{quality}/{seed}")
    scores = {
        metric: (1 - 0.6 * quality if family == "privacy" else quality) + draw.gauss(0, noise)
        for metric, family in SCREENING.items()
    }
    return tuple(
        Measurement(metric=m, family=SCREENING[m], value=score, score=min(max(score, 0), 1))
        for m, score in scores.items()
    )


def candidate(name, quality=0.9, stage="audited", budget=None, **changed):
    return r.Candidate(
        name=name,
        model=name,
        title=name.replace("_", " ").title(),
        in_study=name != "boosted",
        budget=budget,
        stage=stage,
        rows=2,
        changed_cells=17,
        measurements=measurements(quality),
        findings=tuple(
            f for f in findings(**changed) if stage == "audited" or f.rule in CHEAP_RULES
        ),
        seconds={"fit": 3.2, "screen": 0.8},
    )


def caught_control():
    return r.Control(leak="jittered_copies", share=0.1, findings=findings(**LEAK)[:4])


def make_record(status="released", **overrides):
    """A record whose file is `FILE`. An override is applied before the decision is made."""
    policy = shipped_policy("public" if status == "awaiting_signoff" else "controlled-research")
    useless = {"lift_kept": (0.1, 0.2, 0.3)}
    created = overrides.get("created", datetime.now(UTC).replace(microsecond=0))
    fields = {
        "run_id": "20261225-3fa9c1d2",
        "created": created,
        "expires": (created + timedelta(days=365)).date(),
        "hospital": "Trial hospital",
        "trial": True,
        "terms": r.Terms(
            purpose="Develop a model that predicts inpatient falls.",
            recipient="Geriatrics research group",
            legal_basis="GDPR Art. 9(2)(j)",
            ethics_reference="EA-0000/26",
        ),
        "request": None,
        "policy": policy,
        "effort": "standard",
        "seed": 0,
        "cohort": _cohort(),
        "history": r.History(),
        "alpha": 0.05 / 16,
        "baseline": measurements(0.97),
        "control": caught_control(),
        "candidates": (
            candidate("boosted", 0.95, **(LEAK if status == "refused" else {})),
            candidate("arf", 0.85, "screened", **LEAK),
            candidate("tabdiff", 0.75, "screened", **(useless if status == "refused" else {})),
            candidate("ctgan", 0.5, "screened", **useless),
            candidate(
                "privbayes", 0.4, "screened", r.PrivacyBudget(epsilon=1, delta=1e-6), **useless
            ),
            r.Candidate(
                name="wgan", model="wgan", title="WGAN", stage="crashed", error="Out of time."
            ),
        ),
        "usefulness": _usefulness(),
        "usefulness_of": "boosted",
        "seconds": {"total": 84.0},
        "versions": {"gatekeeper": "1.0.0", "sdv": "2.0.0"},
    } | overrides
    policy, candidates = fields["policy"], fields["candidates"]
    ranking = by_first_component(candidates, {"boosted"}, list(SCREENING), policy.ranking)
    ranking = with_scores(ranking, candidates, policy.ranking, {"boosted"})
    ranking = fields.setdefault("ranking", ranking)
    decision = decide(
        candidates,
        ranking.order,
        fields["control"],
        policy,
        fields["history"],
        rules=rule_set(fields.get("version", 2), fields.get("unasked", ())),
        has_holdout=fields["cohort"].holdout_rows > 0,
    )
    file = r.ReleasedFile(
        name="synthetic.csv", sha256=hashlib.sha256(FILE).hexdigest(), rows=2, columns=3
    )
    defaults = {
        "decision": decision,
        "file": file if decision.selected else None,
        "candidates_tried": len(candidates),
    }
    return r.Record(**defaults | fields)


def _cohort():
    return r.CohortFacts(
        rows=4000,
        patients=4000,
        opted_out=3,
        train_rows=3204,
        train_patients=3204,
        holdout_rows=796,
        holdout_patients=796,
        split_by="patient_id",
        target="fall",
        task="binary",
        columns=(
            r.ColumnTreatment(name="patient_id", type="text", role="patient_id"),
            r.ColumnTreatment(name="age", type="integer", role="quasi", changed_cells=7),
            r.ColumnTreatment(name="sex", type="category", role="quasi"),
            r.ColumnTreatment(name="fall", type="boolean", role="sensitive"),
        ),
        fingerprint="9b" * 32,
        simulated=True,
    )


def _usefulness():
    scores = (
        u.TaskScore(measure="auc", real=0.852, synthetic=0.843),
        u.TaskScore(measure="macro_f1", real=0.731, synthetic=0.722),
    )
    return u.Usefulness(
        task=scores,
        detection_auc=0.532,
        subgroups=(
            u.Subgroup(column="sex", label="F", patients=421, scores=scores),
            u.Subgroup(column="sex", label="M", patients=375, scores=scores),
        ),
        effects=(
            u.Effect(
                column="age",
                real=u.Estimate(value=0.61, lower=0.5, upper=0.72),
                synthetic=u.Estimate(value=0.57, lower=0.46, upper=0.68),
                same_sign=True,
                overlap=0.82,
            ),
        ),
        distributions=(
            u.Distribution(
                column="age",
                edges=(50, 60, 70, 80),
                real=(0.1, 0.15, 0.25, 0.3, 0.2),
                synthetic=(0.11, 0.14, 0.26, 0.3, 0.19),
            ),
            u.Distribution(
                column="sex", categories=("F", "M"), real=(0.53, 0.47), synthetic=(0.52, 0.48)
            ),
        ),
        associations=u.Associations(
            columns=("age", "sex", "fall"),
            real=((1, 0.1, 0.3), (0.1, 1, 0.05), (0.3, 0.05, 1)),
            synthetic=((1, 0.09, 0.28), (0.09, 1, 0.06), (0.28, 0.06, 1)),
        ),
    )
