from gatekeeper.core.rules.remedies import COARSEN
from gatekeeper.core.rules.rule import Rule
from gatekeeper.core.rules.words import _

RULE = Rule(
    name="linkability",
    kind="privacy",
    test="ceiling",
    title=_("Linking a patient’s records"),
    measure=_(
        "Success at joining two halves of a member’s record through the file, minus that on non-"
        "members."
    ),
    met=_(
        "The file gives little or no help in joining what two other sources know about one patient."
    ),
    failed=_("The file helps to join what two other sources know about one patient."),
    advice=_("Release fewer quasi-identifiers."),
    remedies=(COARSEN,),
    legal_risk="linkability",
)
