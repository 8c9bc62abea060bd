"""What the usual measures say of a file: Anonymeter at its defaults, DCR and the shadow attack."""

import warnings

from anonymeter.evaluators import InferenceEvaluator, LinkabilityEvaluator, SinglingOutEvaluator

from gatekeeper.data.clean import as_numbers
from gatekeeper.metrics.catalogue import measure
from gatekeeper.metrics.context import Subject


def at_defaults(subject: Subject) -> dict[str, float | None]:
    """Anonymeter draws 500 targets from the holdout, or all of a smaller one."""
    reference, schema = subject.reference, subject.reference.schema
    plain = {name: f"c{place}" for place, name in enumerate(schema.names)}  # its queries are code
    sides = [
        side.assign(
            **{c.name: as_numbers(side[c.name]) for c in schema.columns if c.is_temporal}
        ).rename(columns=plain)
        for side in (reference.train, subject.as_received, reference.holdout)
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
    others = {m.metric: m.value for m in measure(subject, ["dcr_5th", "privacy_gain"])}
    return {name: value and round(value, 3) for name, value in (figures | others).items()}
