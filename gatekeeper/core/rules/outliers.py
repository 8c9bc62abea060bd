from gatekeeper.core.rules.remedies import COARSEN
from gatekeeper.core.rules.rule import Rule
from gatekeeper.core.rules.words import _

RULE = Rule(
    name="outliers",
    kind="privacy",
    test="tripwire",
    title=_("Unusual patients"),
    measure=_("The same ratio of members to non-members, among the most unusual patients alone."),
    met=_(
        "There is no clear sign that patients with a rare combination of values can be recognised."
    ),
    failed=_("Patients with a rare combination of values can be recognised in the file."),
    advice=_("Raise the smallest cell, or drop the columns in which patients stand out."),
    remedies=(COARSEN,),
    unit="ratio",
    ideal=1,
    meaningful=(1, 100),
    legal_risk="inference",
)
