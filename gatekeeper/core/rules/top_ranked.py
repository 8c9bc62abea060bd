from gatekeeper.core.rules.remedies import COARSEN, LOWER_EPSILON, REFIT
from gatekeeper.core.rules.rule import Rule
from gatekeeper.core.rules.words import _

RULE = Rule(
    name="top_ranked",
    kind="privacy",
    test="tripwire",
    title=_("The most exposed patients"),
    measure=_(
        "How many times likelier a member is than a non-member to be among the attacks’ surest "
        "guesses."
    ),
    met=_("There is no clear sign that a few patients are exposed behind a harmless average."),
    failed=_("Some patients can be recognised with confidence, whatever the average says."),
    advice=_("The model has memorised some patients. Drop the most detailed columns."),
    remedies=(COARSEN, REFIT, LOWER_EPSILON),
    unit="ratio",
    ideal=1,
    meaningful=(1, 100),
    legal_risk="inference",
)
