from gatekeeper.core.rules.remedies import RAISE_EPSILON, TRAIN_LONGER
from gatekeeper.core.rules.rule import Rule
from gatekeeper.core.rules.words import _

RULE = Rule(
    name="estimates",
    kind="usefulness",
    test="ceiling",
    title=_("Declared estimates agree"),
    measure=_(
        "Largest distance of an exposure’s estimate from the real one, in real standard errors. "
        "The adjustments, and the exposure without them, count a third."
    ),
    met=_("Each declared analysis gives on the file about the answer that the real rows give."),
    failed=_("A declared analysis would give another answer on the file than on the real rows."),
    advice=_("Join small groups, or declare fewer analyses and adjustments."),
    remedies=(TRAIN_LONGER, RAISE_EPSILON),
    meaningful=(0, 4),
    default_limit=1,
    asked_for=lambda request: bool(request.analyses),
)
