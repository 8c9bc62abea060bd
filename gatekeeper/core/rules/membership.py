from gatekeeper.core.rules.remedies import FEWER_ROWS, LOWER_EPSILON, REFIT
from gatekeeper.core.rules.rule import Rule
from gatekeeper.core.rules.words import _

RULE = Rule(
    name="membership",
    kind="privacy",
    test="ceiling",
    title=_("Telling who was in the data"),
    measure=_("Membership: AUC of the strongest attack. 0.5 is a guess, 1 is certainty."),
    met=_(
        "Someone who holds a patient’s record can tell only a little better than by guessing, if "
        "at all, whether it was used to make the file."
    ),
    failed=_(
        "Someone who holds a patient’s record can tell too well whether it was used to make the "
        "file."
    ),
    advice=_("Use more patients or fewer columns."),
    remedies=(FEWER_ROWS, REFIT, LOWER_EPSILON),
    ideal=0.5,
    meaningful=(0.5, 0.99),
    legal_risk="inference",
)
