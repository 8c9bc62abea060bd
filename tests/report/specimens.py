"""Records that put the layout under strain."""

import random
from datetime import date

from gatekeeper.core import record as r
from gatekeeper.core import usefulness as u
from gatekeeper.core.measurement import DetectionLimit, Finding, Measurement
from gatekeeper.core.rehearsal import Rehearsal
from gatekeeper.core.request import Request
from gatekeeper.evaluation.metrics.catalogue import CATALOGUE
from tests.records import LEAK, candidate, caught_control, make_record, shipped_policy

AWKWARD = (
    "Größe_der_Läsion_im_Übergangsbereich_bei_Aufnahme_nach_ärztlicher_Einschätzung",
    "α-Fetoprotein / β₂-Mikroglobulin (µg/l) Σύνολο",
    "病名 🙂",
    '<b>"x" & =SUM(A1) %(s)s {{ 7*7 }}</b>',
)
LONG = "Wörter über MÖGLICHE Zwecke und Empfänger WWWW " * 40
_UNMEASURED = {"control": None, "baseline": (), "usefulness": None, "usefulness_of": None}


def all_metrics(seed=0):
    draw = random.Random(seed)
    return tuple(
        Measurement(metric=m.name, family=m.family, value=draw.random(), score=draw.random())
        for m in CATALOGUE.values()
    )


def with_columns(names, status="released", **overrides):
    """A record with a treatment, a plot and an effect for each of the named columns."""
    draw, base = random.Random(0), make_record(status)
    kinds = ("number", "category", "date", "category")
    columns = tuple(
        r.ColumnTreatment(
            name=name,
            type=kinds[i % 4],
            role=("quasi", "sensitive", "other")[i % 3],
            coarsened=("steps of 0.5", "first 3 characters", "month")[i] if i < 3 else None,
            pooled_categories=i % 4,
            changed_cells=3 * i,
        )
        for i, name in enumerate(names)
    )
    pairs = [[draw.random() ** 4 if a != b else 1 for a in names] for b in names]
    usefulness = base.usefulness.model_copy(
        update={
            "distributions": tuple(_distribution(c, i, draw) for i, c in enumerate(columns)),
            "effects": tuple(
                base.usefulness.effects[0].model_copy(update={"column": name})
                for name in names[:12]
            ),
            "associations": u.Associations(columns=names, real=pairs, synthetic=pairs),
        }
    )
    best, *others = base.candidates
    if status != "refused":
        best = candidate("boosted", 0.95, top_ranked=(0.9, 16.9, 168), copies=(-0.101, 0, 0.102))
        best = with_limits(best, exact=1200)
    screened = {m.metric for m in best.measurements}
    rest = tuple(m for m in all_metrics() if m.metric not in screened)
    fields = {
        "cohort": base.cohort.model_copy(update={"columns": columns, "target": names[0]}),
        "usefulness": usefulness,
        "candidates": (best.model_copy(update={"measurements": best.measurements + rest}), *others),
        "baseline": all_metrics(1),
    }
    return make_record(status, **fields | overrides)


def with_limits(found, **fewest):
    """The candidate, with how few copies would be found, how its most exposed patients fare,
    and rows that were chosen for the whole cohort.
    """
    limit = {"detection_limit": DetectionLimit(**fewest)}
    findings = tuple(
        f.model_copy(update=limit) if f.rule == "copies" else f for f in found.findings
    )
    rehearsal = Rehearsal(references=2, worst_off=0.58, worst_off_upper=0.66)
    final = r.FinalChoice(figures=90, findings=findings)
    return found.model_copy(update={"findings": findings, "rehearsal": rehearsal, "final": final})


def _distribution(column, i, draw):
    count = (10, 9, 10, 2)[i % 4]
    weights = [1 + 3 * draw.random() for _ in range(count)]
    real = [weight / sum(weights) for weight in weights]
    classes = {
        "number": {"edges": [1234.5678 * 10.0 ** (i % 17 - 8) * k for k in range(1, count)]},
        "date": {"edges": [1.6e9 + 5e6 * k for k in range(1, count)]},
        "category": {"categories": [f"{AWKWARD[k % 4]} {k}" for k in range(count)]},
    }[column.type]
    synthetic = [share * draw.uniform(0.9, 1.1) for share in real]
    gaps = {"real_missing": 0.12, "synthetic_missing": 0.11} if i % 5 == 0 else {}
    return u.Distribution(column=column.name, real=real, synthetic=synthetic, **classes, **gaps)


def wordy(status="awaiting_signoff", columns=4, **overrides):
    """Every text as long, and every list as full, as a user could make it."""
    policy = shipped_policy("public").model_copy(
        update={"signoff": ("dpo", "controller"), "name": LONG[:90]}
    )
    earlier = r.EarlierRelease(
        run_id="20260101-earlier",
        date=date(2026, 1, 1),
        recipient="Institut für Altersforschung",
        policy="public",
        shared_patients=2,
        epsilon=0.5,
        withdrawn=True,
    )
    fields = {
        "hospital": LONG[:200],
        "policy": policy,
        "request": Request(
            data={"path": f"/{LONG[:200]}"}, columns={}, **make_record().terms.model_dump()
        ),
        "terms": r.Terms(
            purpose=LONG,
            recipient=LONG,
            legal_basis=LONG[:300],
            ethics_reference="X" * 200,
            conditions=(LONG[:300],) * 5,
        ),
        "control": caught_control().model_copy(update={"leak": "marked_copies"}),
        "history": r.History(releases=(earlier,), release_count=1, attempts=2, epsilon=0.5),
    }
    names = [f"{AWKWARD[i % 4]} {i}" for i in range(columns)]
    return with_columns(names, status, **fields | overrides)


def troubled(**overrides):
    """A refusal with a failed, an inconclusive, a crashed and a missing rule, and a dead metric."""
    best = candidate("boosted", 0.95, **LEAK, inference=(0.05, 0.15, 0.25))
    findings = tuple(f for f in best.findings if f.rule not in ("linkability", "singling_out"))
    crashed = Finding(rule="linkability", status="failed", reason="MemoryError at links.py:4")
    dead = Measurement(metric="cap", family="privacy", status="failed", reason="KeyError")
    best = best.model_copy(
        update={
            "findings": (*findings, crashed),
            "measurements": (*best.measurements, dead),
            "rung": 2,
        }
    )
    others = make_record("refused").candidates[1:]
    return make_record("refused", **{"candidates": (best, *others)} | overrides)


def without_holdout(**overrides):
    """An audit of an outside file, as the pipeline records it when nothing can be measured."""
    cohort = make_record().cohort.model_copy(
        update={"holdout_rows": 0, "holdout_patients": 0, "split_by": "supplied"}
    )
    file = r.Candidate(
        name="external", model="external", title="vendor.csv", in_study=False, stage="audited"
    )
    fields = {"kind": "audit", "cohort": cohort, "candidates": (file,)}
    return make_record("refused", **_UNMEASURED | fields | overrides)


def capped(**overrides):
    fields = {"candidates": (), "history": r.History(release_count=10, attempts=12)}
    return make_record("refused", **_UNMEASURED | fields | overrides)


def all_crashed(**overrides):
    fields = {"candidates": make_record().candidates[-1:], "control": caught_control()}
    return make_record("refused", **_UNMEASURED | fields | overrides)


def one_metric_failed(**overrides):
    best = candidate("boosted")
    dead = Measurement(metric="cap", family="privacy", status="failed", reason="KeyError")
    best = best.model_copy(update={"measurements": (*best.measurements, dead)})
    return make_record(candidates=(best,), **overrides)


def private(rule_breaks=0, **overrides):
    """A differentially private model and a numeric target."""
    base = make_record()
    best = candidate("privbayes", budget=r.PrivacyBudget(epsilon=0.5, delta=1e-6))
    scores = (u.TaskScore(measure="r2", real=0.412, synthetic=0.35),)
    return make_record(
        candidates=(best.model_copy(update={"rule_breaks": rule_breaks}),),
        cohort=base.cohort.model_copy(update={"target": "age", "task": "numeric"}),
        usefulness=base.usefulness.model_copy(update={"task": scores, "subgroups": ()}),
        usefulness_of="privbayes",
        **overrides,
    )
