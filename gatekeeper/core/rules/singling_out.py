from gatekeeper.core.rules.remedies import COARSEN
from gatekeeper.core.rules.rule import Rule
from gatekeeper.core.rules.words import _

RULE = Rule(
    name="singling_out",
    kind="privacy",
    test="ceiling",
    title=_("Singling out a patient"),
    measure=_(
        "Success of descriptions drawn from the file at isolating one member, minus that on non-"
        "members."
    ),
    met=_(
        "The file gives little or no help in finding a description that fits one patient and no "
        "other."
    ),
    failed=_("The file helps to find descriptions that fit one patient and no other."),
    advice=_("Release fewer columns that describe a person."),
    remedies=(COARSEN,),
    legal_risk="singling_out",
)
