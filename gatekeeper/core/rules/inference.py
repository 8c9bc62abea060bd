from gatekeeper.core.rules.remedies import COARSEN
from gatekeeper.core.rules.rule import Rule
from gatekeeper.core.rules.words import _

RULE = Rule(
    name="inference",
    kind="privacy",
    test="ceiling",
    title=_("Inferring a sensitive fact"),
    measure=_(
        "Success at guessing a member’s sensitive value, minus that on non-members, for the worst "
        "column."
    ),
    met=_(
        "The file reveals little or nothing about a patient’s sensitive values beyond what holds "
        "for similar people."
    ),
    failed=_(
        "The file reveals more about its own patients’ sensitive values than about those of "
        "similar people."
    ),
    advice=_("Drop the sensitive column, or the columns that predict it."),
    remedies=(COARSEN,),
    legal_risk="inference",
)
