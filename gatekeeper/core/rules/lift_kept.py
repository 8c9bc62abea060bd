from gatekeeper.core.rules.remedies import RAISE_EPSILON, TRAIN_LONGER
from gatekeeper.core.rules.rule import Rule
from gatekeeper.core.rules.words import _

RULE = Rule(
    name="lift_kept",
    kind="usefulness",
    test="floor",
    title=_("Predictive value kept"),
    measure=_(
        "Share of the real data’s advantage over guessing that a model trained on the file keeps."
    ),
    met=_(
        "A model built on the file predicts real patients’ outcomes well enough for this policy."
    ),
    failed=_(
        "A model built on the file would serve real patients too poorly to justify a release."
    ),
    advice=_("Use more patients, and check that the real data predict the target at all."),
    remedies=(TRAIN_LONGER, RAISE_EPSILON),
    unit="share",
    ideal=1,
    meaningful=(0, 1),
    asked_for=lambda request: request.target is not None,
)
