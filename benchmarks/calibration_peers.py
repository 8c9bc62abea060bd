"""What the usual measures say of a file: Anonymeter at its defaults, DCR and the shadow attack."""

import time
import warnings

from anonymeter.evaluators import InferenceEvaluator, LinkabilityEvaluator, SinglingOutEvaluator

from gatekeeper.cohort.clean import as_numbers
from gatekeeper.evaluation.attacks.findings import audit
from gatekeeper.evaluation.metrics.catalogue import ANONYMETER, measure
from gatekeeper.evaluation.trial import Trial


def at_defaults(trial: Trial) -> dict[str, float | None]:
    """Anonymeter draws 500 targets from the holdout, or all of a smaller one."""
    split, schema = trial.split, trial.split.schema
    plain = {name: f"c{place}" for place, name in enumerate(schema.names)}  # its queries are code
    sides = [
        side.assign(
            **{c.name: as_numbers(side[c.name]) for c in schema.columns if c.is_temporal}
        ).rename(columns=plain)
        for side in (split.train, trial.as_received, split.holdout)
    ]
    train, synthetic, holdout = sides
    given = {"ori": train, "syn": synthetic, "control": holdout}
    attacks, names = min(500, len(holdout)), list(plain.values())
    secret = plain[schema.with_role("sensitive")[0]]
    evaluators = {
        "singling_out": SinglingOutEvaluator(**given),
        "linkability": LinkabilityEvaluator(
            **given, aux_cols=(names[::2], names[1::2]), n_attacks=attacks
        ),
        "inference": InferenceEvaluator(
            **given, aux_cols=[n for n in names if n != secret], secret=secret, n_attacks=attacks
        ),
    }
    with warnings.catch_warnings(action="ignore"):
        figures = {name: float(e.evaluate().risk().value) for name, e in evaluators.items()}
    others = {m.metric: m.value for m in measure(trial, ["dcr_5th", "privacy_gain"])}
    return {name: value and round(value, 3) for name, value in (figures | others).items()}


def beside_the_rules(trial: Trial) -> dict[str, list[float | None]]:
    """Each rule's bounds, and each Anonymeter metric as a run records it, with its CPU seconds."""
    started = time.process_time()
    found = {finding.rule: finding for finding in audit(trial)}
    result = {"all rules, seconds": [time.process_time() - started]} | {
        f"rule {rule}": [found[rule].lower, found[rule].value, found[rule].upper]
        for rule in ("singling_out", "linkability", "inference")
    }
    result |= {f"metric {m.metric}": [m.value, m.seconds] for m in measure(trial, ANONYMETER)}
    return {name: [x and round(x, 2) for x in figures] for name, figures in result.items()}
